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
	// An attempt that lasted this long had a working connection, as behind a proxy that cuts long calls. Its failure
	// starts the time limit again.
	heldLong = time.Second
	// The call fails once this many attempts have gone unanswered on a connection that seems alive.
	maxOverdue = 3
	// After this many answers were cut short, a long attempt no longer restarts the time limit. On a slow link, an answer
	// that is too large to get through would otherwise be asked for again for ever.
	maxCutAnswers = 8
)

// retries decides whether one call is sent again after a failure, and waits until the backend is back.
//
// Only ErrUnavailable is retried. A call is "in doubt" once an attempt has left the client and may have been carried
// out. Such a call is repeated only if the schema says that this is safe, and the backend declares "resume". The time
// limit counts from the first failure, and starts again whenever the call makes progress.
//
// There is one exception. If the backend has no memory for the repeat of a call that is in doubt, the repeat is retried
// too. Giving up would lose the result or the stream of a program that may well be running.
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
	// sent says that the present attempt has left, and doubt that an earlier one may have been carried out. withdrawn
	// says that no attempt may leave.
	sent, doubt, withdrawn bool
}

func (ch *channel) newRetries() *retries { return ch.retriesWithin(ch.reconnect) }

func (ch *channel) retriesWithin(limit time.Duration) *retries {
	return &retries{channel: ch, limit: min(limit, ch.reconnect)}
}

// markSent is called just before a request leaves. It returns false if the call was withdrawn, and the request must not
// leave.
func (r *retries) markSent() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent = !r.withdrawn
	return r.sent
}

// withdraw keeps the call from ever being sent, and returns true, if no part of it has left the client yet.
func (r *retries) withdraw() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.withdrawn = !r.sent && !r.doubt
	return r.withdrawn
}

func (r *retries) inDoubt() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.doubt
}

// answered notes that the backend has answered. From here on, no error may say that the call was not carried out.
func (r *retries) answered() {
	r.mu.Lock()
	r.doubt = true
	r.mu.Unlock()
	r.channel.recovery.reached()
	r.channel.confirmations.backendAnswered()
}

// progress notes that the call has made progress, so the time limit starts again at the next failure.
func (r *retries) progress() {
	r.failingSince, r.failures, r.overdue = time.Time{}, 0, 0
}

// after returns nil when the call that failed should be made again.
func (r *retries) after(ctx context.Context, failure error) error {
	ch, err := r.channel, typed(failure)
	sent := r.finishAttempt(err)
	// Such a refusal is of the call itself, and does not say what became of any program.
	lacksMemory := err.Code == ErrQuotaExceeded && err.Limit == "memory_budget_bytes" && err.Started == ""
	if lacksMemory && r.inDoubt() && !r.once && ch.has("resume") {
		return r.waitForMemory(ctx, err)
	}
	if err.Code != ErrUnavailable {
		return err
	}
	if err.origin == fromOverdueCall {
		r.overdue++
	}
	if err.origin == fromDeadEnd || r.overdue >= maxOverdue || (r.inDoubt() && (r.once || !ch.has("resume"))) {
		return r.unavailable(err, false)
	}

	now := time.Now()
	if r.failures == 0 || (sent && now.Sub(r.begunAt) >= heldLong && r.cutAnswers <= maxCutAnswers) {
		r.failingSince, r.failures = now, 0
	}
	r.failures++
	delay := backoff(r.failures)
	left := r.limit - now.Sub(r.failingSince) - delay
	if left <= 0 {
		return r.unavailable(err, r.limit > 0)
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
		return r.unavailable(err, err.origin != fromDeadEnd)
	default:
		return err
	}
}

func (r *retries) waitForMemory(ctx context.Context, refusal *Error) error {
	if r.failures == 0 {
		r.failingSince = time.Now()
	}
	r.failures++
	delay := backoff(r.failures)
	if time.Since(r.failingSince)+delay >= r.limit {
		return refusal
	}
	if err := sleep(ctx, delay); err != nil || r.beforeRepeat == nil {
		return err
	}
	return r.beforeRepeat(ctx)
}

// finishAttempt notes whether an attempt that failed leaves the call in doubt, and reports whether its request had
// left.
func (r *retries) finishAttempt(err *Error) (sent bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	sent, r.sent = r.sent, false
	switch err.Code {
	case ErrUnavailable, ErrProtocol, ErrInternal, ErrAborted:
		r.doubt = r.doubt || (sent && err.Started != StartedNo)
	}
	return sent
}

func (r *retries) unavailable(cause *Error, late bool) *Error {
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

// backoff is the delay after this many failures in a row. There is none after the first. It has jitter, so that callers
// do not all retry at once.
func backoff(failures int) time.Duration {
	if failures < 2 {
		return 0
	}
	full := min(float64(maxBackoff), float64(firstBackoff)*math.Pow(1.5, float64(failures-2)))
	return time.Duration(full * (0.5 + rand.Float64()/2))
}
