// This file answers the four short calls: Spawn, Get, Cancel and Ack.
// Rules: 3.12, 4.5, 4.6, 4.8, 6.4, 8.6, 11.1.

package main

import (
	"cmp"
	"context"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

func (service) Spawn(ctx context.Context, r *pb.SpawnRequest) (*pb.SpawnResponse, error) {
	if err := cmp.Or(validateStart(r), needs("detach", r.OwnerKey == "")); err != nil {
		return nil, err
	}
	mu.Lock()
	defer mu.Unlock()
	e, err := spawn(ctx, r)
	if err != nil {
		return nil, err
	}
	if err := e.admitOwner(ctx, r.OwnerKey, 1); err != nil {
		return nil, err
	}
	return &pb.SpawnResponse{Record: e.snapshot()}, nil
}

func spawn(ctx context.Context, r *pb.SpawnRequest) (*execution, error) {
	r.AfterExit = cmp.Or(r.AfterExit, pb.AfterExit_AFTER_EXIT_FOLLOW)
	return startOnce(ctx, r, nil)
}

func (service) Get(_ context.Context, r *pb.GetRequest) (*pb.GetResponse, error) {
	mu.Lock()
	defer mu.Unlock()
	e, err := find(r.Id, r.InstanceId)
	if err := cmp.Or(needs("names", r.OrName), err); err != nil {
		return nil, err
	}
	return &pb.GetResponse{Record: e.snapshot()}, nil
}

func (service) Cancel(ctx context.Context, r *pb.CancelRequest) (*pb.CancelResponse, error) {
	if err := cmp.Or(
		validateID(r.Id),
		atMost(r.GetKillGraceMs(), "kill_grace_ms", "max_kill_grace_ms", limits.MaxKillGraceMs),
	); err != nil {
		return nil, err
	}
	mu.Lock()
	defer mu.Unlock()
	e := executions[r.Id]
	if e == nil {
		if err := cmp.Or(checkUnused(r.Id, ""), checkRoomForID(r.Id)); err != nil {
			return nil, err
		}
		e = bar(r.Id)
	}
	if e.barred {
		// If the caller names another instance, the command may have run there, so a record that says "never started" would
		// be false. The check also applies to a repeated Cancel.
		if err := checkUnused(r.Id, r.InstanceId); err != nil {
			return nil, err
		}
	}

	grace := e.grace
	if r.KillGraceMs != nil {
		grace = milliseconds(*r.KillGraceMs)
	}
	e.stop(pb.StopCause_STOP_CAUSE_CANCEL, grace)
	if !r.NoWait && !e.await(ctx, e.settled) {
		return nil, e.callOver()
	}
	return &pb.CancelResponse{Record: e.snapshot()}, nil
}

// bar records a Cancel for an unknown id, so that a start with that id which is still on its way will be refused.
func bar(id string) *execution {
	e := newExecution(id)
	e.barred, e.record.Cause = true, pb.StopCause_STOP_CAUSE_CANCEL
	e.finish(pb.Status_STATUS_CANCELLED)
	return e
}

func (service) Ack(ctx context.Context, r *pb.AckRequest) (*pb.AckResponse, error) {
	mu.Lock()
	defer mu.Unlock()
	e, err := find(r.Id, r.InstanceId)
	if err := cmp.Or(needs("detach", r.Detach), shortKey(r.OwnerKey, "owner_key"), err); err != nil {
		return nil, err
	}
	if err := cmp.Or(e.admitOwner(ctx, r.OwnerKey, r.OwnerEpoch), e.checkCursor(r.Cursor)); err != nil {
		return nil, err
	}
	e.acknowledge(r.Cursor)
	return &pb.AckResponse{}, nil
}

func (e *execution) checkCursor(cursor uint64) error {
	if cursor > e.log.end() {
		return e.fail(pb.ErrorCode_ERROR_CODE_INTERRUPTED, "the cursor is past the end of the log")
	}
	return nil
}

func (e *execution) acknowledge(cursor uint64) {
	e.log.acknowledge(cursor)
	e.notify()
}
