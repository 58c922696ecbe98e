package guestwire

import (
	"context"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"
)

// cleanups tracks resources in the guest that must end with this client, each with the call that ends it.
type cleanups struct {
	mu   sync.Mutex
	ends map[any]func(context.Context) error
}

func (l *cleanups) add(key any, end func(context.Context) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ends == nil {
		l.ends = map[any]func(context.Context) error{}
	}
	l.ends[key] = end
}

func (l *cleanups) remove(key any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.ends, key)
}

// endAll runs every cleanup. It ignores failures, since the backend eventually drops each resource by itself.
func (l *cleanups) endAll(ctx context.Context) {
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
