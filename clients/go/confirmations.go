package guestwire

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	confirmDelay       = 50 * time.Millisecond
	confirmBatchIDs    = 256
	confirmBatchBytes  = 256 << 10
	maxIDsInOneConfirm = 1024
	confirmCallLimit   = 5 * time.Second
	// Past this an ending is not confirmed, and the backend lets it go once its owner counts as gone.
	maxUnconfirmedIDs = 65536
)

// confirmations tells the backend which endings have arrived, so that it need not keep them for a retry. The ids are
// sent in batches and in the background, so no command waits for a Confirm or fails with one. A batch that fails does
// not make the client redial. It is sent again once the backend has answered some other call.
type confirmations struct {
	channel *channel

	mu      sync.Mutex
	waiting []string
	// resultBytes is how much output the backend keeps along with the endings that are waiting.
	resultBytes         int
	timer               *time.Timer
	sending, lastFailed bool
	sent                notifier
}

func (c *confirmations) add(id string, resultBytes int) {
	if !c.channel.has("confirm") {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) < maxUnconfirmedIDs {
		c.waiting = append(c.waiting, id)
	}
	c.resultBytes += resultBytes
	c.schedule()
}

// backendAnswered gives a batch that failed another chance.
func (c *confirmations) backendAnswered() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.schedule()
}

// flush sends all that is waiting, and stops at the first failure.
func (c *confirmations) flush(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.waiting) > 0 && ctx.Err() == nil {
		if c.sending {
			c.sent.wait(ctx, &c.mu)
		} else if c.sendBatch(ctx); c.lastFailed {
			return
		}
	}
}

// The methods from here on need c.mu to be held.

func (c *confirmations) schedule() {
	if len(c.waiting) == 0 || c.sending || c.channel.life.Err() != nil {
		return
	}
	if c.timer == nil {
		c.timer = time.AfterFunc(confirmDelay, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if !c.sending && len(c.waiting) > 0 {
				c.sendBatch(c.channel.life)
			}
		})
	}
	if !c.lastFailed && (len(c.waiting) >= confirmBatchIDs || c.resultBytes >= confirmBatchBytes) {
		c.timer.Reset(0)
	}
}

// sendBatch lets go of the lock during its call.
func (c *confirmations) sendBatch(ctx context.Context) {
	ch := c.channel
	if c.timer != nil {
		c.timer.Stop()
	}
	request := &pb.ConfirmRequest{Ids: slices.Clone(c.waiting[:min(len(c.waiting), maxIDsInOneConfirm)])}
	c.timer, c.sending, c.resultBytes = nil, true, 0
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, confirmCallLimit)
	_, err := call(ctx, ch, ch.process.Confirm, request, callOptions{retries: ch.retriesWithin(0)})
	cancel()
	c.mu.Lock()
	c.sending = false
	c.sent.notify()
	// After any other error the batch is dropped, since a repeat would be refused in the same way.
	c.lastFailed = errors.Is(err, ErrUnavailable) || errors.Is(err, ErrAborted) || errors.Is(err, ErrQuotaExceeded)
	if !c.lastFailed {
		c.waiting = slices.Delete(c.waiting, 0, len(request.Ids))
		c.schedule()
	}
}
