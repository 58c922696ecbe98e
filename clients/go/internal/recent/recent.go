// Package recent has a map of bounded size.
package recent

import "container/list"

// A Map drops the entry that was set longest ago when it has more than Limit. It is not safe for concurrent use.
type Map[V any] struct {
	Limit   int
	entries map[string]entry[V]
	// order holds the keys, oldest first.
	order list.List
}

type entry[V any] struct {
	value V
	place *list.Element
}

// Get returns the key's value, and whether it has one.
func (m *Map[V]) Get(key string) (V, bool) {
	found, ok := m.entries[key]
	return found.value, ok
}

// Set stores a value, and makes its key the newest.
func (m *Map[V]) Set(key string, value V) {
	if m.entries == nil {
		m.entries = map[string]entry[V]{}
	}
	m.Delete(key)
	m.entries[key] = entry[V]{value, m.order.PushBack(key)}
	if len(m.entries) > m.Limit {
		m.Delete(m.order.Front().Value.(string))
	}
}

// Delete removes a key, if it is present.
func (m *Map[V]) Delete(key string) {
	if found, ok := m.entries[key]; ok {
		m.order.Remove(found.place)
		delete(m.entries, key)
	}
}
