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

// inBatches works on a few groups of items at a time. Each group is as much as fits into one Batch.
func inBatches[Item any](ctx context.Context, ch *channel, items []Item, cost func(Item) int64, work func(context.Context, []Item) error) error {
	room := ch.partOfLimits(maxBatchBytes, 4)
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

// partOfLimits is how much content one call may carry: the usual amount, or less under a backend with low limits.
func (ch *channel) partOfLimits(usual, partOfMessage uint64) int64 {
	limits := ch.limits()
	return int64(min(usual, cmp.Or(uint64(limits.GetMaxMessageBytes())/partOfMessage, usual), cmp.Or(limits.GetMemoryBudgetBytes()/16, usual)))
}

// forEach stops at the first failure, and waits for the work that is under way.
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

// changeAll makes changes that do not depend on each other. It returns the first failure that is not tolerated.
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
				case failure.Code == ErrQuotaExceeded && slices.Contains(passingLimits, failure.Limit) && time.Since(begun) < minRoomWait:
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

// batch takes only reads or only changes, and returns a result for each. After a lost connection it sends half as many
// at a time, since a connection may never last as long as the whole takes.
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

// sendReads is like fileChange.send, for a batch that changes nothing and so may be repeated at any time.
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

// errorOfFailure gives nil for nil.
func errorOfFailure(failure *pb.BatchFailure) *Error {
	if failure == nil {
		return nil
	}
	return errorOfDetail(failure.Detail, fmt.Sprintf("%.*s", maxMessageRunes, failure.Message), ErrInternal)
}
