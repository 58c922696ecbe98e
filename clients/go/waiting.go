package guestwire

import (
	"context"
	"math"
	"sync"
	"time"
)

// A duration of 0 in a field takes the default. These say what 0 cannot.
const (
	// NoWait is a duration of nothing, as is any negative one.
	NoWait time.Duration = -1
	// Forever is a duration without end.
	Forever time.Duration = math.MaxInt64
)

// The longest duration that is used, so that sums of them cannot overflow.
const longestWait = 20 * 365 * 24 * time.Hour

func orDefault(given, usual time.Duration) time.Duration {
	if given == 0 {
		return usual
	}
	return min(max(given, 0), longestWait)
}

// wireMs rounds a duration up for the wire, and is nil for the default. The backend refuses one that is too long.
func wireMs(given time.Duration) *uint32 {
	if given == 0 {
		return nil
	}
	return new(ceilMs(given))
}

func ceilMs(given time.Duration) uint32 {
	return uint32(min((orDefault(given, 0) + time.Millisecond - 1).Milliseconds(), math.MaxUint32))
}

func sleep(ctx context.Context, duration time.Duration) error {
	if duration <= 0 {
		return nil
	}
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return aborted(ctx)
	}
}

// A notifier is a condition variable whose wait a context can end. Its methods need the lock to be held.
type notifier struct{ changed chan struct{} }

func (n *notifier) notify() {
	if n.changed != nil {
		close(n.changed)
		n.changed = nil
	}
}

func (n *notifier) wait(ctx context.Context, lock *sync.Mutex) error {
	if n.changed == nil {
		n.changed = make(chan struct{})
	}
	changed := n.changed
	lock.Unlock()
	defer lock.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return aborted(ctx)
	}
}
