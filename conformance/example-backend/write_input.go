// This file answers WriteInput. Offsets let a caller repeat a write, and credit bounds what waits for the program.
// Rules: 4.8, 9.1, 9.3 to 9.6, 9.10.

package main

import (
	"cmp"
	"context"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const defaultWaitMs = 30_000

func (service) WriteInput(ctx context.Context, r *pb.WriteInputRequest) (*pb.WriteInputResponse, error) {
	mu.Lock()
	defer mu.Unlock()
	e, err := find(r.Id, r.InstanceId)
	if err := cmp.Or(
		needs("terminal", r.HangUp),
		shortKey(r.OwnerKey, "owner_key"),
		atMost(r.GetWaitMs(), "wait_ms", "max_wait_ms", limits.MaxWaitMs),
		err,
	); err != nil {
		return nil, err
	}
	if err := e.admitOwner(ctx, r.OwnerKey, r.OwnerEpoch); err != nil {
		return nil, err
	}

	epoch := e.record.OwnerEpoch
	e.awaitFor(ctx, milliseconds(valueOr(r.WaitMs, defaultWaitMs)), func() (done bool) {
		// The owner can change during the wait, and the old one's bytes must then stay out.
		if err = e.checkEpoch(epoch); err == nil {
			done, err = e.acceptInput(r)
		}
		return done || err != nil
	})
	if err != nil {
		return nil, err
	}
	return &pb.WriteInputResponse{Input: e.input.state()}, nil
}

// acceptInput takes as much of a write as the credit allows, and leaves the rest in r.
func (e *execution) acceptInput(r *pb.WriteInputRequest) (done bool, err error) {
	in := &e.input
	offset := valueOr(r.Offset, in.offset)
	total := offset + uint64(len(r.Data))
	switch {
	case !in.open:
		return false, e.fail(pb.ErrorCode_ERROR_CODE_INVALID_STATE, "it was started without open_stdin")
	case offset > in.offset && (!in.closed || in.ended):
		return false, e.fail(pb.ErrorCode_ERROR_CODE_INTERRUPTED, "the offset is past the input that has been accepted")
	case in.ended && total > in.offset:
		return false, e.fail(pb.ErrorCode_ERROR_CODE_INVALID_STATE, "its input has ended")
	case r.Eof && total < in.offset:
		return false, e.fail(pb.ErrorCode_ERROR_CODE_INVALID_STATE, "more input has been accepted than this eof allows")
	case in.closed:
		return true, nil
	}

	fresh := r.Data[min(total, in.offset)-offset:]
	taken := min(uint64(len(fresh)), in.limit()-in.offset)
	in.queue = append(in.queue, fresh[:taken]...)
	in.offset += taken
	r.Data = fresh[taken:]
	if r.Offset != nil {
		r.Offset = new(in.offset)
	}
	in.ended = in.ended || r.Eof && len(r.Data) == 0
	if taken > 0 || in.ended {
		e.notify()
	}
	// A write with no data is how a caller waits for credit.
	return len(r.Data) == 0 && (len(fresh) > 0 || total > offset || in.ended || in.offset < in.limit()), nil
}
