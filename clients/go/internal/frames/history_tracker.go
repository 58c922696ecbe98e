package frames

// This file lets a backend detect that it was restored from a snapshot.
//
// The backend names each connection, and counts the calls that arrive on it. This process records those names and
// counts for each backend instance, and sends them as the History on a new connection. A restored backend has the same
// instance id as before, but does not know some connection or call in that history. It then takes a new instance id,
// which stops retries from running a second time.

import (
	"slices"
	"sync"
	"sync/atomic"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/recent"
)

const (
	maxInstances       = 16384
	maxConnectionsEach = 16
	// A connection is listed under at most this many ids, so a backend cannot evict all others by changing its id
	// often.
	maxInstancesEach   = 8
	maxNameBytes       = 32
	maxInstanceIDBytes = 128
)

// seen holds the connections that this process has had to each backend instance, oldest first. All clients in the
// process share it, so a client that is created after the restore, or that connects to a clone, can reveal it too.
var seen = struct {
	sync.Mutex
	byInstance recent.Map[[]*seenConnection]
}{byInstance: recent.Map[[]*seenConnection]{Limit: maxInstances}}

type seenConnection struct {
	name        []byte
	arrivedCall atomic.Uint32
	// over is closed when the connection has ended.
	over <-chan struct{}
}

// A historyTracker records one connection in seen, and holds the history to send on it. The connection's lock guards
// it.
type historyTracker struct {
	// history is sent with every OPEN, until the backend has accepted a call.
	history *pb.History
	// own is this connection's entry. It is nil if the backend gave the connection no name.
	own        *seenConnection
	instanceID string
	// earlierIDs are the previous instance ids under which this connection is still listed.
	earlierIDs []string
	// closedInHistory lists the connections in history that had already ended, so their counts are final.
	closedInHistory []*seenConnection
}

func newHistoryTracker(greeting *pb.Greeting, over <-chan struct{}) *historyTracker {
	t := &historyTracker{instanceID: greeting.InstanceId}
	if name := greeting.ConnectionName; len(name) > 0 && len(name) <= maxNameBytes {
		t.own = &seenConnection{name: name, over: over}
	}
	seen.Lock()
	defer seen.Unlock()
	others, _ := seen.byInstance.Get(t.instanceID)
	if len(others) > 0 {
		t.history = &pb.History{InstanceId: t.instanceID}
	}
	for _, other := range others {
		select {
		case <-other.over:
			t.closedInHistory = append(t.closedInHistory, other)
		default:
		}
		known := &pb.KnownConnection{Name: other.name, ArrivedCall: other.arrivedCall.Load()}
		t.history.Connections = append(t.history.Connections, known)
	}
	t.registerLocked()
	return t
}

// arrived records that the backend has received the OPEN of this call, and so of all earlier calls.
func (t *historyTracker) arrived(call uint32) {
	if t.own != nil && call > t.own.arrivedCall.Load() {
		t.own.arrivedCall.Store(call)
	}
}

// accepted is called when DATA arrives, which shows that the backend has checked the history. The closed connections in
// that history can be forgotten: any later restore that loses them loses this connection too.
func (t *historyTracker) accepted() {
	if t.own != nil && len(t.closedInHistory) > 0 {
		seen.Lock()
		defer seen.Unlock()
		forgetUnder(t.instanceID, t.closedInHistory...)
	}
	t.history, t.closedInHistory = nil, nil
}

// renewed lists this connection under the backend's new instance id. The entries under the old id are kept, since the
// same snapshot may be restored again.
func (t *historyTracker) renewed(instanceID string) {
	seen.Lock()
	defer seen.Unlock()
	if t.earlierIDs = append(t.earlierIDs, t.instanceID); len(t.earlierIDs) >= maxInstancesEach {
		forgetUnder(t.earlierIDs[0], t.own)
		t.earlierIDs = t.earlierIDs[1:]
	}
	t.instanceID, t.closedInHistory = instanceID, nil
	t.registerLocked()
}

// register lists this connection in seen. It runs before each call, since other connections may have evicted it.
func (t *historyTracker) register() {
	seen.Lock()
	defer seen.Unlock()
	t.registerLocked()
}

func (t *historyTracker) registerLocked() {
	all, _ := seen.byInstance.Get(t.instanceID)
	if t.own == nil || len(t.instanceID) > maxInstanceIDBytes || slices.Contains(all, t.own) {
		return
	}
	if all = append(all, t.own); len(all) > maxConnectionsEach {
		// Evict the second oldest. The oldest may be the only evidence of a restore that has not been reported yet.
		all = slices.Delete(all, 1, 2)
	}
	seen.byInstance.Set(t.instanceID, all)
}

// forgetUnder removes connections from an instance's list. The lock of seen must be held.
func forgetUnder(instanceID string, connections ...*seenConnection) {
	all, _ := seen.byInstance.Get(instanceID)
	if all = slices.DeleteFunc(all, func(c *seenConnection) bool { return slices.Contains(connections, c) }); len(all) > 0 {
		seen.byInstance.Set(instanceID, all)
	} else {
		seen.byInstance.Delete(instanceID)
	}
}
