package guestwire

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// recovery waits for a lost backend to come back, by calling Info until that is answered. However many calls are
// waiting, only one of them searches at a time.
type recovery struct {
	probe func(context.Context) *Error
	tell  func(error)
	// The call that is searching holds the one slot of this channel.
	turn chan struct{}
	// finds counts the searches that succeeded.
	finds     atomic.Uint64
	lastError atomic.Pointer[Error]
	isLost    atomic.Bool

	mu sync.Mutex
	// told is closed when the last notification has been delivered to tell.
	told chan struct{}
}

// wait returns nil once the backend answers. After the limit it returns the last failure.
func (r *recovery) wait(caller context.Context, limit time.Duration) *Error {
	ctx, cancel := context.WithTimeout(caller, limit)
	defer cancel()
	finds := r.finds.Load()
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
	}
	for failures := 1; ctx.Err() == nil; failures++ {
		if r.finds.Load() != finds {
			return nil
		}
		err := r.probe(ctx)
		if err == nil {
			r.finds.Add(1)
			r.lastError.Store(nil)
			r.reached()
			return nil
		}
		if ctx.Err() != nil {
			break
		}
		if err.Code != ErrUnavailable || err.origin == fromDeadEnd {
			return err
		}
		r.lastError.Store(err)
		sleep(ctx, backoff(failures+1))
	}
	if caller.Err() != nil {
		return aborted(caller)
	}
	return cmp.Or(r.lastError.Load(), newError(ErrUnavailable, "it does not answer"))
}

func (r *recovery) lost(cause error) { r.announce(cause) }

// reached is to be called whenever the backend has answered.
func (r *recovery) reached() {
	if r.isLost.Load() {
		r.announce(nil)
	}
}

// announce calls tell when the connection is lost or is back. The calls keep their order, and run on another goroutine,
// so that tell may use the client.
func (r *recovery) announce(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if lost := cause != nil; r.isLost.Swap(lost) == lost || r.tell == nil {
		return
	}
	before, told := r.told, make(chan struct{})
	r.told = told
	go func() {
		defer close(told)
		if before != nil {
			<-before
		}
		r.tell(cause)
	}()
}
