// This file answers Stream, which sends an execution's events to its owner or to an observer.
// Rules: 8.4, 8.6 to 8.8, 8.11, 8.12, 8.15, 9.9, 10.3, 10.4, 10.7.

package main

import (
	"cmp"
	"context"
	"errors"
	"math"

	"connectrpc.com/connect"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// reader is what one stream has been sent so far.
type reader struct {
	e        *execution
	isOwner  bool
	cursor   uint64
	last     uint64 // Where it will end. An observer's does not chase what children print after the final status.
	exitSent bool
	input    *pb.InputState
}

func (service) Stream(ctx context.Context, r *pb.StreamRequest, stream *connect.ServerStream[pb.Event]) error {
	if err := validateStream(r); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	mu.Lock()
	defer mu.Unlock()
	e, isOwner, err := openStream(ctx, r)
	if err != nil {
		return err
	}
	if isOwner {
		e.countOwnerPresent(ctx)
		e.endOwnersStream(pb.ErrorCode_ERROR_CODE_ABORTED, "its owner has opened a newer stream")
		e.owner.endStream = end
	}
	reader := &reader{e: e, isOwner: isOwner, cursor: r.Cursor, last: math.MaxUint64, input: e.input.state()}
	acknowledges := isOwner && r.AckMode != pb.AckMode_ACK_MODE_MANUAL

	for event := (&pb.Event{Kind: &pb.Event_Record{Record: e.snapshot()}}); ctx.Err() == nil; event = reader.awaitEvent(ctx) {
		// A caller that does not read blocks this send, and nothing else.
		if unlocked(func() { err = stream.Send(event) }); err != nil {
			break
		}
		if acknowledges && ctx.Err() == nil {
			e.acknowledge(reader.cursor)
		}
		if event.GetEnd() != nil {
			if isOwner {
				e.endingSent(ctx)
			}
			return nil
		}
	}
	if replaced, ok := errors.AsType[*connect.Error](context.Cause(ctx)); ok {
		return replaced
	}
	return e.callOver()
}

func validateStream(r *pb.StreamRequest) error {
	if err := cmp.Or(knownValue(r.AckMode, "ack_mode"), shortKey(r.OwnerKey, "owner_key")); err != nil {
		return err
	}
	if r.GetStart() == nil {
		return require(!r.Takeover || r.OwnerKey != "", "owner_key", "be set for a takeover")
	}
	return cmp.Or(
		require(r.InstanceId == "", "instance_id", "be unset with start"),
		require(r.OwnerKey == "", "owner_key", "be unset with start"),
		require(r.OwnerEpoch == 0, "owner_epoch", "be unset with start"),
		require(!r.Takeover, "takeover", "be unset with start"),
		validateStart(r.GetStart()),
	)
}

// openStream starts or finds the execution, and settles who owns it. A stream that is refused changes nothing.
func openStream(ctx context.Context, r *pb.StreamRequest) (e *execution, isOwner bool, err error) {
	if r.GetStart() != nil {
		e, err = openByStart(ctx, r.GetStart(), r.Cursor)
		return e, true, err
	}
	e, err = find(r.GetId(), r.InstanceId)
	switch {
	case err != nil:
		return nil, false, err
	case r.OwnerKey == "":
		return e, false, cmp.Or(e.checkEpoch(r.OwnerEpoch), e.checkCursor(r.Cursor))
	case e.result != nil:
		return nil, false, e.fail(pb.ErrorCode_ERROR_CODE_INVALID_STATE, "an Exec cannot be owned: leave owner_key out")
	case r.Takeover && e.record.Attached && r.OwnerKey != e.owner.key:
		return e, true, e.takeOver(r)
	}
	return e, true, cmp.Or(e.checkOwner(r.OwnerKey, r.OwnerEpoch), e.checkCursor(r.Cursor))
}

func openByStart(ctx context.Context, start *pb.SpawnRequest, cursor uint64) (*execution, error) {
	if cursor > 0 && executions[start.Id] == nil {
		return nil, cmp.Or(checkUnused(start.Id, start.InstanceId), failAbout(start.Id, pb.Started_STARTED_UNKNOWN,
			pb.ErrorCode_ERROR_CODE_INTERRUPTED, "the cursor is in output that this backend has not seen"))
	}
	e, err := spawn(ctx, start)
	if err != nil {
		return nil, err
	}
	return e, cmp.Or(e.checkOwner(start.OwnerKey, 1), e.checkCursor(cursor))
}

func (e *execution) takeOver(r *pb.StreamRequest) error {
	if err := cmp.Or(e.checkEpoch(r.OwnerEpoch), e.checkCursor(r.Cursor)); err != nil {
		return err
	}
	e.endOwnersStream(pb.ErrorCode_ERROR_CODE_ALREADY_ATTACHED, "another owner has taken it over")
	e.owner.key, e.owner.ending = r.OwnerKey, receipt{}
	e.record.OwnerEpoch++
	e.acknowledge(r.Cursor)
	return nil
}

func (e *execution) endOwnersStream(code pb.ErrorCode, message string) {
	if e.owner.endStream != nil {
		e.owner.endStream(e.fail(code, message))
	}
}

// awaitEvent gives the next event as soon as there is one, or a heartbeat after a silence.
func (r *reader) awaitEvent(ctx context.Context) (event *pb.Event) {
	r.e.awaitFor(ctx, milliseconds(limits.HeartbeatMs), func() bool {
		event = r.nextEvent()
		return event != nil
	})
	return cmp.Or(event, &pb.Event{Kind: &pb.Event_Heartbeat{Heartbeat: &pb.Heartbeat{}}})
}

// nextEvent gives the event that is due, if any, and counts it as sent.
func (r *reader) nextEvent() *pb.Event {
	e := r.e
	if e.final() && r.isOwner {
		r.last = e.log.own.end()
	} else if e.final() {
		r.last = min(r.last, e.log.end())
	}
	if state := e.input.state(); r.isOwner && !e.final() && inputHasNews(r.input, state) {
		r.input = state
		return &pb.Event{Kind: &pb.Event_Input{Input: state}}
	}

	until := min(r.last, e.log.end())
	if e.exited() && !r.exitSent {
		if until = e.record.GetExitCursor(); r.cursor >= until {
			r.exitSent = true
			return &pb.Event{Kind: &pb.Event_Exit{Exit: &pb.ExitEvent{Exit: e.record.Exit, Cursor: until}}}
		}
	}
	if r.cursor < until {
		output, gap := e.log.read(r.cursor, until)
		if gap != nil {
			r.cursor, e.record.Truncated = gap.Cursor, true
			return &pb.Event{Kind: &pb.Event_Gap{Gap: gap}}
		}
		r.cursor = output.Cursor
		return &pb.Event{Kind: &pb.Event_Output{Output: output}}
	}
	if e.final() {
		record := e.snapshot()
		record.OutputBytes, record.RetainedFrom = r.cursor, min(record.RetainedFrom, r.cursor)
		return &pb.Event{Kind: &pb.Event_End{End: record}}
	}
	return nil
}

func inputHasNews(told, now *pb.InputState) bool {
	return now != nil && (told.Limit != now.Limit || told.Ended != now.Ended || told.Closed != now.Closed)
}
