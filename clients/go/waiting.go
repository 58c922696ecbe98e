package guestwire

import (
	"context"
	"math"
	"sync"
	"time"
)

// In an option, a duration of 0 means the default. These constants express "no time" and "no limit" instead.
const (
	// NoWait means a duration of zero, as does any negative duration.
	NoWait time.Duration = -1
	// Forever means no time limit.
	Forever time.Duration = math.MaxInt64
)

// Durations are capped at longestWait, so that sums of them cannot overflow.
const longestWait = 20 * 365 * 24 * time.Hour

// The timing of long polls: calls that the backend holds open until something happens, and that the client repeats.
const (
	// longestHold is short enough that a proxy does not time the call out.
	longestHold = 20 * time.Second
	// emptyPollPause prevents a busy loop if the backend answers without waiting.
	emptyPollPause = 20 * time.Millisecond
)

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
