package guestwire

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
	// One client's changes may fill a quarter of the backend's budget, and never more than this.
	maxSendingBytes = 32 << 20
	// What a call counts for beside its content.
	changeBytes   = 32 << 10
	minRoomWait   = time.Minute
	changeUnknown = "it is unknown whether the change was made"
)

// The limits at which the backend refuses a call that it will take later.
var passingLimits = []string{"memory_budget_bytes", "max_uploads", "max_streams"}

// A sendQueue bounds the changes that one client has on their way. The others wait in it, in order.
type sendQueue struct {
	room     *semaphore.Weighted
	maxBytes int64
	// progressAt is when the backend last took some content. While that goes on, a refused change has reason to wait.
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
	// next gives the request for an attempt, the place in it for the instance id, and how much content it carries.
	next func() (request *Request, instanceID *string, contentBytes int)
	// onRepeat is told when an attempt was lost or refused, and another will follow.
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

// send has the change made once, and waits for its turn when the backend is short of room.
func (c fileChange[Request, Response]) send(ctx context.Context, ch *channel) (*Response, error) {
	queue := sendQueueOf(ch)
	// The rest of the backend's memory of the change is for the last repeat's way there.
	repeatFor := reported(ch.limits().GetIdMemoryMs(), 10*time.Minute) / 5 * 4
	// Long enough for the uploads of a caller that has vanished to be dropped.
	roomWait := max(minRoomWait, reported(ch.limits().GetUploadIdleMs(), 5*time.Minute)/5*6)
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
		// Until an attempt may have been carried out, each is as good as the first. The steady clock stands still while
		// the host sleeps and the other can be set back, so both are asked.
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
			// Unless it is in doubt, the backend had restarted before this change was first sent, so it was never made.
			if retries.inDoubt() || ch.refreshInfo(ctx) != nil || ch.info.Load().GetInstanceId() == instance {
				return nil, final
			}
			continue
		case final.Code == ErrQuotaExceeded && slices.Contains(passingLimits, final.Limit):
			if refusals++; refusals == 1 {
				firstRefused = time.Now()
			}
			if min(time.Since(firstRefused), time.Since(*cmp.Or(queue.progressAt.Load(), &firstRefused))) > roomWait {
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
