// This file follows one execution from its start to its final status, and keeps its record.
// Rules: 3.9, 5.5 to 5.9, 5.13, 6.3, 6.6.

package main

import (
	"context"
	"crypto/sha256"
	"maps"
	"os"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// linger is how long to wait for the output to close after the exit, when after_exit is not FOLLOW.
const linger = 200 * time.Millisecond

type execution struct {
	record  *pb.Execution
	changed chan struct{} // Closed and replaced by notify.

	command     [sha256.Size]byte
	barred      bool // Cancel came before any start.
	generatedID bool
	afterExit   pb.AfterExit
	grace       time.Duration
	startedAt   time.Time
	textFile    string // Holds a shell text that is too long for an argument.

	tree         tree
	stopped      bool      // A stop has begun, and may be over.
	killAt       time.Time // When the stop that is under way turns to SIGKILL. Zero if there is none.
	awaitsFilter bool
	input        input
	pipes        []*outputPipe
	log          outputLog
	result       *execResult // Nil unless it is an Exec.
	owner        owner
	signals      []sentSignal
}

func newExecution(id string) *execution {
	e := &execution{
		record:  &pb.Execution{Id: id, InstanceId: instanceID, CreatedAt: timestamppb.Now()},
		changed: make(chan struct{}),
	}
	executions[id] = e
	running++
	return e
}

// start runs the program. It keeps mu throughout, so no caller ever sees the status STARTING.
func (e *execution) start(r *pb.SpawnRequest, exec *pb.ExecRequest) {
	e.record.Command, e.record.Args, e.record.Cwd = r.Command, r.Args, validText(r.Cwd)
	e.record.EnvNames = slices.Sorted(maps.Keys(r.Env))
	e.record.Attached, e.record.OwnerEpoch = true, 1
	e.generatedID, e.afterExit = r.GeneratedId, r.AfterExit
	e.grace = milliseconds(valueOr(r.KillGraceMs, limits.KillGraceMs))
	e.owner = newOwner(r)
	e.log.retain = historySize(r)
	e.input = input{open: r.OpenStdin, ended: !r.OpenStdin, queue: exec.GetStdin()}
	if exec != nil {
		e.result = &execResult{&pb.ExecResponse{}, valueOr(exec.MaxOutputBytes, uint64(limits.ExecOutputBytes))}
	}

	e.startedAt = time.Now()
	if e.record.Failure = e.launch(r); e.record.Failure != nil {
		e.finish(pb.Status_STATUS_FAILED)
		return
	}
	e.record.Status = pb.Status_STATUS_RUNNING
	if r.NoTimeout || r.TimeoutMs == nil {
		go e.supervise(context.WithCancel(context.Background()))
	} else {
		go e.supervise(context.WithTimeout(context.Background(), milliseconds(*r.TimeoutMs)))
	}
}

// supervise takes a running execution to its final status.
func (e *execution) supervise(deadline context.Context, release context.CancelFunc) {
	defer release()
	mu.Lock()
	defer mu.Unlock()

	if !e.awaitCommand(deadline) {
		e.stop(pb.StopCause_STOP_CAUSE_TIMEOUT, e.grace)
	}
	if e.afterExit == pb.AfterExit_AFTER_EXIT_KILL {
		e.stop(pb.StopCause_STOP_CAUSE_UNSPECIFIED, e.grace)
	}
	e.awaitFor(context.Background(), linger, e.outputClosed)
	// What is left in the pipes can pass an Exec's limit, and so begin a stop.
	for e.drainPipes(); e.stopping(); e.drainPipes() {
		e.await(context.Background(), func() bool { return !e.stopping() })
	}
	e.record.OutputLeftOpen = !e.outputClosed()

	switch e.record.Cause {
	case pb.StopCause_STOP_CAUSE_UNSPECIFIED:
		e.finish(pb.Status_STATUS_EXITED)
	case pb.StopCause_STOP_CAUSE_TIMEOUT:
		e.finish(pb.Status_STATUS_TIMED_OUT)
	default:
		e.finish(pb.Status_STATUS_CANCELLED)
	}
}

// awaitCommand waits for the exit, and then for the end of the output (under FOLLOW) or for filters. It returns early
// if a stop begins, and returns false if the deadline comes first.
func (e *execution) awaitCommand(deadline context.Context) bool {
	if e.afterExit == pb.AfterExit_AFTER_EXIT_FOLLOW {
		return e.await(deadline, func() bool { return e.stopped || e.exited() && e.outputClosed() })
	}
	return e.await(deadline, func() bool { return e.stopped || e.exited() }) && e.awaitFilters(deadline)
}

func (e *execution) finish(status pb.Status) {
	e.record.Status, e.record.FinishedAt = status, timestamppb.Now()
	exit, hasCode := e.record.Exit.GetKind().(*pb.Exit_Code)
	e.record.Succeeded = status == pb.Status_STATUS_EXITED && hasCode && exit.Code == 0
	e.input.close()
	if e.textFile != "" {
		os.Remove(e.textFile)
	}
	if e.result != nil {
		e.result.answer.Record = e.snapshot()
	}
	running--
	keepFinished(e)
	e.notify()
}

func (e *execution) exited() bool { return e.record.Exit != nil }
func (e *execution) final() bool  { return e.record.FinishedAt != nil }

func (e *execution) started() pb.Started {
	if e.record.Pid == nil {
		return pb.Started_STARTED_NO
	}
	return pb.Started_STARTED_YES
}

// snapshot copies the record, because an answer is encoded after mu has been released.
func (e *execution) snapshot() *pb.Execution {
	record := proto.CloneOf(e.record)
	record.OutputBytes, record.RetainedFrom, record.Acknowledged = e.log.end(), e.log.retainedFrom(), e.log.acknowledged
	record.Input = e.input.state()
	return record
}

// notify wakes all who wait for a change in this execution.
func (e *execution) notify() {
	close(e.changed)
	e.changed = make(chan struct{})
}

// await releases mu and waits until ready returns true. It returns false if ctx ends first.
func (e *execution) await(ctx context.Context, ready func() bool) bool {
	for !ready() {
		if ctx.Err() != nil {
			return false
		}
		changed := e.changed
		unlocked(func() {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		})
	}
	return true
}

func (e *execution) awaitFor(ctx context.Context, limit time.Duration, ready func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return e.await(ctx, ready)
}

// unlocked releases mu while it runs block. Any state may have changed when it returns.
func unlocked(block func()) {
	mu.Unlock()
	defer mu.Lock()
	block()
}

// locked makes a callback that takes mu, for a timer or a context.
func locked(callback func()) func() {
	return func() {
		mu.Lock()
		defer mu.Unlock()
		callback()
	}
}
