package guestwire

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	firstBackoff = 10 * time.Millisecond
	maxBackoff   = time.Second
	// A call that held this long had a working connection, as behind a proxy that cuts long calls.
	heldLong   = time.Second
	maxOverdue = 3
	// After this many answers were cut short, a long attempt no longer restarts the time limit. On a slow link, an answer
	// that is too large to get through would otherwise be asked for again for ever.
	maxCutAnswers = 8
)

// retries decides whether one call is made again, and waits until it can be.
type retries struct {
	channel *channel
	limit   time.Duration
	// once says that the schema forbids the call to arrive twice.
	once bool
	// beforeRepeat, if set, runs before a call that is in doubt is sent again. It may refuse with an error.
	beforeRepeat      func(context.Context) error
	begunAt           time.Time
	failingSince      time.Time
	failures, overdue int
	// cutAnswers counts the attempts at a unary call that failed after the answer had begun to arrive.
	cutAnswers int

	mu sync.Mutex
	// sent is about the present attempt. doubt says that an earlier one may have been carried out.
	sent, doubt, barred bool
}

func (ch *channel) newRetries() *retries { return ch.retriesWithin(ch.reconnect) }

func (ch *channel) retriesWithin(limit time.Duration) *retries {
	return &retries{channel: ch, limit: min(limit, ch.reconnect)}
}

// commit is asked just before a request leaves, and reports whether it may.
func (r *retries) commit() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent = !r.barred
	return r.sent
}

// bar reports whether nothing of the call has left the client. If so, nothing will.
func (r *retries) bar() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.barred = !r.sent && !r.doubt
	return r.barred
}

func (r *retries) inDoubt() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.doubt
}

// answered keeps whatever fails from here on from saying that the call was not carried out.
func (r *retries) answered() {
	r.mu.Lock()
	r.doubt = true
	r.mu.Unlock()
	r.channel.recovery.reached()
	r.channel.confirmations.backendAnswered()
}

// progress makes the reconnect limit count afresh.
func (r *retries) progress() {
	r.failingSince, r.failures, r.overdue = time.Time{}, 0, 0
}

// after returns nil when the call that failed should be made again.
func (r *retries) after(ctx context.Context, failure error) error {
	ch, err := r.channel, typed(failure)
	sent := r.settle(err)
	if err.Code != ErrUnavailable {
		return err
	}
	if err.origin == fromOverdueCall {
		r.overdue++
	}
	if err.origin == fromDeadEnd || r.overdue >= maxOverdue || (r.inDoubt() && (r.once || !ch.has("resume"))) {
		return r.gone(err, false)
	}

	now := time.Now()
	if r.failures == 0 || (sent && now.Sub(r.begunAt) >= heldLong && r.cutAnswers <= maxCutAnswers) {
		r.failingSince, r.failures = now, 0
	}
	r.failures++
	delay := backoff(r.failures)
	left := r.limit - now.Sub(r.failingSince) - delay
	if left <= 0 {
		return r.gone(err, r.limit > 0)
	}
	ch.recovery.lost(err)
	if err := sleep(ctx, delay); err != nil {
		return err
	}
	switch err := ch.recovery.wait(ctx, left); {
	case err == nil && r.beforeRepeat != nil && r.inDoubt():
		return r.beforeRepeat(ctx)
	case err == nil:
		return nil
	case err.Code == ErrUnavailable:
		return r.gone(err, err.origin != fromDeadEnd)
	default:
		return err
	}
}

// settle closes the books on an attempt that failed, and reports whether it had left.
func (r *retries) settle(err *Error) (sent bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	sent, r.sent = r.sent, false
	switch err.Code {
	case ErrUnavailable, ErrProtocol, ErrInternal, ErrAborted:
		r.doubt = r.doubt || (sent && err.Started != StartedNo)
	}
	return sent
}

func (r *retries) gone(cause *Error, late bool) *Error {
	message := "lost the connection to " + r.channel.target
	if late && r.failures > 1 {
		message += fmt.Sprint(" ", r.failures, " times, and the call made no progress within ", r.limit)
	} else if late {
		message += fmt.Sprint(", and it was not back within ", r.limit)
	}
	// The cause is not wrapped: a missing socket must not pass for a missing file in the guest.
	err := newError(ErrUnavailable, "%s: %s", message, cause.Message)
	if cause.origin == fromDeadEnd {
		err.origin = fromDeadEnd
	}
	return err
}

// backoff is the wait after a count of failures in a row: none after the first, and with jitter so that callers spread out.
func backoff(failures int) time.Duration {
	if failures < 2 {
		return 0
	}
	full := min(float64(maxBackoff), float64(firstBackoff)*math.Pow(1.5, float64(failures-2)))
	return time.Duration(full * (0.5 + rand.Float64()/2))
}
