package guestwire

import (
	"context"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"
)

// leftovers holds things in the guest that are to end with this client, each with the call that ends it.
type leftovers struct {
	mu   sync.Mutex
	ends map[any]func(context.Context) error
}

func (l *leftovers) add(key any, end func(context.Context) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ends == nil {
		l.ends = map[any]func(context.Context) error{}
	}
	l.ends[key] = end
}

func (l *leftovers) remove(key any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.ends, key)
}

// endAll reports no failure, since the backend gives up each of these by itself in time.
func (l *leftovers) endAll(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, farewellWait)
	defer cancel()
	l.mu.Lock()
	ends := maps.Clone(l.ends)
	l.mu.Unlock()
	var group errgroup.Group
	group.SetLimit(cancelsAtOnce)
	for _, end := range ends {
		group.Go(func() error { return end(ctx) })
	}
	group.Wait()
}
