package guestwire

// This file sends changes to the guest's files, and retries them without ever applying one twice.
//
// Each change has an id, which the backend remembers for id_memory_ms. A retry under the same id gets the first
// attempt's answer. So once an attempt may have reached the backend (retries.inDoubt), retries are safe only within
// that time and only against the same instance of the backend. Past either bound, the caller is told that the outcome
// is unknown. If the backend refuses a change because it is busy, the change backs off and is sent again.

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// Removing or moving a large tree, or finishing a large file, may take this long.
	longChange = 10 * time.Minute
	// One client's changes in flight may fill a quarter of the backend's memory budget, up to this many bytes.
	maxSendingBytes = 32 << 20
	// The overhead that each call is charged on top of its content.
	changeBytes   = 32 << 10
	minBusyWait   = time.Minute
	changeUnknown = "it is unknown whether the change was made"
)

// The limits whose refusals are temporary: the same call can succeed once the backend is less busy.
var temporaryLimits = []string{"memory_budget_bytes", "max_uploads", "max_streams"}

// A sendQueue limits the bytes of file changes that one client has in flight. Further changes wait in FIFO order.
type sendQueue struct {
	room     *semaphore.Weighted
	maxBytes int64
	// progressAt is when the backend last accepted content. A refused change keeps retrying while others progress.
	progressAt atomic.Pointer[time.Time]
}

// sendQueues has the queue of each open channel that has changed a file.
var sendQueues sync.Map

func sendQueueOf(ch *channel) *sendQueue {
	maxBytes := int64(min(cmp.Or(ch.limits().GetMemoryBudgetBytes()/4, maxSendingBytes), maxSendingBytes))
	queue, known := sendQueues.LoadOrStore(ch, &sendQueue{room: semaphore.NewWeighted(maxBytes), maxBytes: maxBytes})
	if !known {
		context.AfterFunc(ch.life, func() { sendQueues.Delete(ch) })
	}
	return queue.(*sendQueue)
}

// A fileChange is a call that changes the guest's files.
type fileChange[Request, Response any] struct {
	method unaryMethod[Request, Response]
	// next builds the request for an attempt. It also returns the request's instance id field, and its content's size.
	next func() (request *Request, instanceID *string, contentBytes int)
	// onRepeat is called when an attempt was lost or refused and another will follow.
	onRepeat func()
}

// changeFile sends a request that is the same at every attempt.
func changeFile[Request, Response any](
	ctx context.Context, ch *channel, method unaryMethod[Request, Response], request *Request, instanceID *string,
) error {
	next := func() (*Request, *string, int) { return request, instanceID, 0 }
	_, err := fileChange[Request, Response]{method, next, func() {}}.send(ctx, ch)
	return err
}

// send makes the change at most once. It retries after a lost connection, and backs off while the backend is busy.
func (c fileChange[Request, Response]) send(ctx context.Context, ch *channel) (*Response, error) {
	queue := sendQueueOf(ch)
	// Retry for four fifths of the time that the backend remembers an id. The rest allows for time in transit.
	repeatFor := reported(ch.limits().GetIdMemoryMs(), 10*time.Minute) / 5 * 4
	// Wait long enough for the backend to drop the idle uploads of a client that has vanished.
	busyWait := max(minBusyWait, reported(ch.limits().GetUploadIdleMs(), 5*time.Minute)/5*6)
	retries := ch.retriesWithin(repeatFor)
	var instance string
	var firstSent, firstRefused time.Time

	attempt := func() (*Response, error) {
		request, instanceID, contentBytes := c.next()
		weight := min(int64(contentBytes)+changeBytes, queue.maxBytes)
		if queue.room.Acquire(ctx, weight) != nil {
			return nil, aborted(ctx)
		}
		defer queue.room.Release(weight)
		// While no attempt can have taken effect, treat this one as the first. After that, measure by both clocks: the
		// monotonic clock stops while the host is suspended, and the wall clock can be set back.
		if !retries.inDoubt() {
			instance, firstSent = ch.info.Load().GetInstanceId(), time.Now()
		} else if max(time.Since(firstSent), time.Since(firstSent.Round(0))) > repeatFor {
			return nil, newError(ErrExpired, "no answer came while the backend was sure to remember the change, so %s", changeUnknown)
		}
		*instanceID = instance
		response, err := callOnce(ctx, c.method, request, callOptions{hold: longChange, retries: retries})
		if err == nil && contentBytes > 0 {
			queue.progressAt.Store(new(time.Now()))
		}
		return response, err
	}

	for refusals := 0; ; {
		response, failure := attempt()
		if failure == nil {
			return response, nil
		}
		final, ended := errors.AsType[*Error](retries.after(ctx, failure))
		switch {
		case !ended:
		case final.Code == ErrInterrupted && final.Field == "instance_id":
			// The backend has restarted. If no earlier attempt can have reached it, resend under the new instance id.
			if retries.inDoubt() || ch.refreshInfo(ctx) != nil || ch.info.Load().GetInstanceId() == instance {
				return nil, final
			}
			continue
		case final.Code == ErrQuotaExceeded && slices.Contains(temporaryLimits, final.Limit):
			if refusals++; refusals == 1 {
				firstRefused = time.Now()
			}
			if min(time.Since(firstRefused), time.Since(*cmp.Or(queue.progressAt.Load(), &firstRefused))) > busyWait {
				return nil, final
			}
			retries.progress()
			if err := sleep(ctx, backoff(refusals+1)); err != nil {
				return nil, err
			}
		case final.Code == ErrUnavailable && retries.inDoubt():
			return nil, newError(ErrUnavailable, "%s; %s", final.Message, changeUnknown)
		default:
			return nil, final
		}
		c.onRepeat()
	}
}
