package guestwire

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"
)

// How long closing waits for a program that does not read its input. If it is the Stdin reader that gives nothing,
// closing waits only for lingerLimit.
const inputStallLimit = 30 * time.Second

// detachedInputs holds the goroutines that are copying input to detached executions. The application may close the
// client right after it has started a detached program. If the input then stopped halfway, the program would wait for
// the rest for ever. So closing waits until this input has been delivered.
type detachedInputs struct {
	mu sync.Mutex
	// Each channel is closed when its copy is over.
	copies map[*Process]chan struct{}
}

// copy runs copyInput in the background.
func (d *detachedInputs) copy(p *Process, copyInput func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.copies == nil {
		d.copies = map[*Process]chan struct{}{}
	}
	over := make(chan struct{})
	d.copies[p] = over
	go func() {
		defer close(over)
		copyInput()
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.copies, p)
	}()
}

// deliver waits for as long as input flows. It returns an error if a program is left without the end of its input.
func (d *detachedInputs) deliver(ctx context.Context) (err error) {
	d.mu.Lock()
	copies := maps.Clone(d.copies)
	d.mu.Unlock()
	begun := time.Now()
	for p, over := range copies {
		err = cmp.Or(err, p.awaitInputCopy(ctx, over, begun))
	}
	return err
}

func (p *Process) awaitInputCopy(ctx context.Context, over <-chan struct{}, movedAt time.Time) error {
	for before, copying := int64(-1), true; ; {
		p.mu.Lock()
		in := &p.input
		accepted, failure, ended, limit := in.accepted, in.failure, in.ended, lingerLimit
		if in.accepted < in.written || in.closing {
			limit = inputStallLimit
		}
		p.mu.Unlock()
		if before >= 0 && accepted > before {
			movedAt = time.Now()
		}
		switch before = accepted; {
		// As with a pipe, a program need not read all of its input.
		case ended || p.over() || (failure != nil && failure.Errno == "EPIPE"):
			return nil
		case failure != nil:
			return failure
		case !copying || time.Since(movedAt) > limit:
			return newError(ErrTimedOut, "the input of %s stopped flowing, and it runs on with only the first %d bytes: "+
				"cancel it, and give such a program its input in a file", p.ID, accepted).about(p.ID, StartedYes)
		}
		select {
		case <-over:
			copying = false
		case <-time.After(pollPause):
		case <-ctx.Done():
			return aborted(ctx)
		}
	}
}
