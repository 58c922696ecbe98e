// This file knows who owns an execution, and stops it when the owner has been gone for too long.
// Rules: 10.1, 10.2, 10.5, 10.8.

package main

import (
	"context"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

type owner struct {
	key          string
	abandonAfter time.Duration
	neverAbandon bool
	calls        int       // How many of its calls are open.
	leftAt       time.Time // When the last of them ended.
	abandonment  *time.Timer
	endStream    context.CancelCauseFunc // Ends its newest stream.
	ending       receipt
}

func newOwner(r *pb.SpawnRequest) owner {
	return owner{
		key:          r.OwnerKey,
		abandonAfter: milliseconds(valueOr(r.AbandonAfterMs, limits.AbandonAfterMs)),
		neverAbandon: r.NeverAbandon,
		leftAt:       time.Now(),
	}
}

// checkOwner checks a call's key and epoch. Only an id that was cancelled before its start has no owner.
func (e *execution) checkOwner(key string, epoch uint32) error {
	if e.record.Attached && key != e.owner.key {
		return e.fail(pb.ErrorCode_ERROR_CODE_ALREADY_ATTACHED, "it has another owner")
	}
	return e.checkEpoch(epoch)
}

func (e *execution) checkEpoch(epoch uint32) error {
	if epoch != 0 && epoch != e.record.OwnerEpoch {
		return e.fail(pb.ErrorCode_ERROR_CODE_ALREADY_ATTACHED, "its owner has changed")
	}
	return nil
}

// admitOwner checks that a call is the owner's, and then counts it as open.
func (e *execution) admitOwner(ctx context.Context, key string, epoch uint32) error {
	if err := e.checkOwner(key, epoch); err != nil {
		return err
	}
	e.countOwnerPresent(ctx)
	return nil
}

// countOwnerPresent counts the owner as present until ctx, the context of one of its calls, ends.
func (e *execution) countOwnerPresent(ctx context.Context) {
	e.owner.calls++
	context.AfterFunc(ctx, locked(func() {
		e.owner.calls--
		e.owner.leftAt = time.Now()
		e.watchForAbandonment()
	}))
}

func (e *execution) watchForAbandonment() {
	if e.owner.abandonment != nil {
		e.owner.abandonment.Stop()
	}
	if e.final() {
		return
	}
	e.owner.abandonment = time.AfterFunc(e.owner.abandonAfter, locked(func() {
		// Under LEAVE, the children of a program that has ended are meant to run on.
		leftToRun := e.exited() && e.afterExit == pb.AfterExit_AFTER_EXIT_LEAVE && !e.awaitsFilter
		if e.owner.abandoned() && !e.final() && !leftToRun {
			e.stop(pb.StopCause_STOP_CAUSE_ABANDONED, e.grace)
		}
	}))
}

func (o *owner) goneFor(duration time.Duration) bool {
	return o.calls == 0 && time.Since(o.leftAt) >= duration
}

func (o *owner) abandoned() bool { return !o.neverAbandon && o.goneFor(o.abandonAfter) }
