package guestwire

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	maxBatchBytes = 1 << 20
	maxBatchCalls = 256
	batchesAtOnce = 3
)

// inBatches splits items into groups that each fit into one Batch call, and runs work on a few groups at a time.
func inBatches[Item any](ctx context.Context, ch *channel, items []Item, cost func(Item) int64, work func(context.Context, []Item) error) error {
	room := ch.contentLimit(maxBatchBytes, 4)
	var groups [][]Item
	for len(items) > 0 {
		count, bytes := 1, cost(items[0])
		for ; count < min(len(items), maxBatchCalls) && bytes+cost(items[count]) <= room; count++ {
			bytes += cost(items[count])
		}
		groups, items = append(groups, items[:count]), items[count:]
	}
	return forEach(ctx, groups, batchesAtOnce, work)
}

// contentLimit returns how many bytes of content one call may carry. That is usual, unless the backend's limits are
// low: it is at most the message limit divided by partOfMessage, and a sixteenth of the memory budget.
func (ch *channel) contentLimit(usual, partOfMessage uint64) int64 {
	limits := ch.limits()
	return int64(min(usual, cmp.Or(uint64(limits.GetMaxMessageBytes())/partOfMessage, usual), cmp.Or(limits.GetMemoryBudgetBytes()/16, usual)))
}

// forEach runs work on atOnce items at a time. It stops at the first failure, and waits for the work in progress.
func forEach[Item any](caller context.Context, items []Item, atOnce int, work func(context.Context, Item) error) error {
	group, ctx := errgroup.WithContext(caller)
	group.SetLimit(atOnce)
	for _, item := range items {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error { return work(ctx, item) })
	}
	if err := group.Wait(); err != nil || caller.Err() == nil {
		return err
	}
	return aborted(caller)
}

// changeAll makes changes that do not depend on each other, in batches. It retries those that a busy backend refuses,
// and returns the first other failure that is not tolerated.
func (f Files) changeAll(ctx context.Context, calls []*pb.BatchCall, tolerated func(*pb.BatchCall, *Error) bool) error {
	cost := func(call *pb.BatchCall) int64 { return int64(proto.Size(call)) }
	return inBatches(ctx, f.channel, calls, cost, func(ctx context.Context, calls []*pb.BatchCall) error {
		for begun, refusals := time.Now(), 1; len(calls) > 0; refusals++ {
			results, err := f.batch(ctx, calls)
			if err != nil {
				return err
			}
			var refused []*pb.BatchCall
			for index, result := range results {
				switch failure := errorOfFailure(result.GetFailure()); {
				case failure == nil, tolerated != nil && tolerated(calls[index], failure):
				case failure.Code == ErrQuotaExceeded && slices.Contains(temporaryLimits, failure.Limit) && time.Since(begun) < minBusyWait:
					refused = append(refused, calls[index])
				default:
					return failure
				}
			}
			if calls = refused; len(calls) > 0 {
				if err := sleep(ctx, backoff(refusals+1)); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// batch sends calls that are either all reads or all changes, and returns a result for each. After a lost connection it
// sends half as many at a time, since a flaky connection may never last long enough for the whole batch.
func (f Files) batch(ctx context.Context, calls []*pb.BatchCall) (results []*pb.BatchResult, err error) {
	size := len(calls)
	next := func() (*pb.BatchRequest, *string, int) {
		request := &pb.BatchRequest{Calls: calls[:min(size, len(calls))]}
		return request, &request.InstanceId, proto.Size(request)
	}
	part := fileChange[pb.BatchRequest, pb.BatchResponse]{f.channel.files.Batch, next, func() { size = max(size/2, 1) }}
	for len(calls) > 0 {
		var response *pb.BatchResponse
		if calls[0].GetRead() == nil {
			response, err = part.send(ctx, f.channel)
		} else {
			response, err = f.sendReads(ctx, part)
		}
		if err != nil {
			return nil, err
		}
		if sent := min(size, len(calls)); len(response.Results) != sent {
			return nil, brokenReply("it answered %d calls with %d results", sent, len(response.Results))
		}
		results, calls = append(results, response.Results...), calls[len(response.Results):]
	}
	return results, nil
}

// sendReads is like fileChange.send, for a batch that changes nothing and so is safe to retry at any time.
func (f Files) sendReads(ctx context.Context, part fileChange[pb.BatchRequest, pb.BatchResponse]) (*pb.BatchResponse, error) {
	for retries := f.channel.newRetries(); ; part.onRepeat() {
		request, _, _ := part.next()
		response, err := callOnce(ctx, part.method, request, callOptions{retries: retries})
		if err == nil {
			return response, nil
		}
		if err := retries.after(ctx, err); err != nil {
			return nil, err
		}
	}
}

// errorOfFailure converts the failure of one call in a batch. It returns nil if there is none.
func errorOfFailure(failure *pb.BatchFailure) *Error {
	if failure == nil {
		return nil
	}
	return errorOfDetail(failure.Detail, fmt.Sprintf("%.*s", maxMessageRunes, failure.Message), ErrInternal)
}
