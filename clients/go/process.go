package guestwire

import (
	"context"
	"io"
	"sync"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// A Process is a handle on one execution. It is safe for concurrent use.
//
// An owner's handle receives output all the time, and keeps up to a few MiB of it unread. Past that it stops
// acknowledging, and the program blocks. So read both streams, or close the one that is not wanted. A handle that is
// not the owner begins to receive at its first read, and never slows the program.
type Process struct {
	ID  string
	Pid int

	vm *VM
	// start is set if this handle started the execution.
	start *start
	// unwatch keeps the end of the command's context from stopping the execution.
	unwatch             func() bool
	readOnly, manualAck bool
	onGap               func(Event)
	// fromHistory says that the application asked for whatever history is kept, so output that was dropped before that
	// is not reported as a gap.
	fromHistory bool
	// active ends when the status is final, or will never be known.
	active context.Context
	settle context.CancelFunc

	mu                   sync.Mutex
	instanceID, ownerKey string
	ownerEpoch           uint32
	record               *Record
	exit                 *Exit
	// failure says why the ending will never be known.
	failure error
	// changed is notified when the record or the exit changes, and when the stream stops or pauses.
	changed notifier

	events *eventStream
	// attachCall is an open Attach call. Without one, input and acknowledgements go as unary calls, or wait while
	// redialling is set.
	attachCall *stream[pb.AttachRequest, pb.Event]
	redialling bool
	received   int64
	// hasReceived says that received is the end of output that has arrived, and not just a place to skip to.
	hasReceived  bool
	tail         receivedTail
	output       output
	input        input
	acks         acks
	confirmation pendingConfirmation
}

func (vm *VM) newProcess() *Process {
	p := &Process{vm: vm}
	p.active, p.settle = context.WithCancel(context.Background())
	p.input.limit = minInputCredit
	return p
}

// Record returns the newest record that this handle has seen.
func (p *Process) Record() *Record {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.record
}

// OwnerKey returns the key with which to resume as the owner. It is empty if this handle is not the owner.
func (p *Process) OwnerKey() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ownerKey
}

// Stdin returns the program's input. A write fails with [ErrIOFailed] and EPIPE once the program has closed it.
func (p *Process) Stdin() io.WriteCloser { return inputWriter{p} }

// Stdout returns the program's output. A read returns io.EOF only at the true end. Close drops the rest, and the
// program runs on. Use either the two streams or the events.
func (p *Process) Stdout() io.ReadCloser { return outputReader{p, &p.output.queues[0]} }

// Stderr is like Stdout.
func (p *Process) Stderr() io.ReadCloser { return outputReader{p, &p.output.queues[1]} }

// Wait returns the final record, whatever its status. The context ends only the wait.
func (p *Process) Wait(ctx context.Context) (*Record, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.awaitEnding(ctx, false); err != nil {
		return nil, err
	}
	p.noteResultGiven()
	return p.record, nil
}

// WaitForExit returns the program's exit, even while output is unread or children hold it open. It returns an error if
// there is none, as after an agent's crash.
func (p *Process) WaitForExit(ctx context.Context) (*Exit, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.awaitEnding(ctx, true); err != nil {
		return nil, err
	}
	if p.noteResultGiven(); p.exit == nil {
		return nil, p.record.stopError()
	}
	return p.exit, nil
}

// Signal sends a signal exactly once, and reports whether any process got it.
func (p *Process) Signal(ctx context.Context, signal Signal, scope Scope) (delivered bool, err error) {
	return p.calls().Signal(ctx, p.ID, signal, scope)
}

// Cancel stops the whole tree, and returns the final record.
func (p *Process) Cancel(ctx context.Context) (*Record, error) {
	record, err := p.calls().Cancel(ctx, p.ID)
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.updateRecord(record)
		p.noteResultGiven()
	}
	return record, err
}

// Detach gives up ownership and stops receiving. The execution runs on, also after its context and [VM.Dispose]. This
// handle's output ends with what it has received. Waiting, Signal and Cancel still work.
func (p *Process) Detach(ctx context.Context) error {
	p.mu.Lock()
	// The stream is stopped first. If it were reopened after the detach, the backend would refuse it for its old epoch.
	p.stopStreaming(nil)
	p.endOutput(io.EOF)
	err := p.flushInput(ctx)
	p.failInput(p.inputError(ErrInvalidState, "cannot be written by a handle that was detached"))
	request := p.ackRequest()
	p.mu.Unlock()
	if request.Detach = true; err == nil && request.OwnerKey != "" {
		_, err = call(ctx, p.vm.channel, p.vm.channel.process.Ack, request, callOptions{})
	}
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.noteOwnershipLost()
	if p.ownerKey, p.ownerEpoch = "", 0; p.unwatch != nil {
		p.unwatch()
		p.start.forget()
	}
	return nil
}

func (p *Process) calls() Executions {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Executions{channel: p.vm.channel, instanceID: p.instanceID}
}

func (p *Process) over() bool { return p.active.Err() != nil }

// useRecord takes the first record from a unary call, for a handle that opens no stream yet.
func (p *Process) useRecord(response interface{ GetRecord() *pb.Execution }, err error) error {
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	record, err := p.checkRecord(response.GetRecord())
	if err == nil {
		p.updateRecord(record)
		p.updateInput(response.GetRecord().Input)
		// A pipe's reader may be waiting already, and can now open the stream.
		p.output.wake()
	}
	return err
}

func (p *Process) lockAndUpdateRecord(record *Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.updateRecord(record)
}

// close ends everything with err, and sends the acknowledgements that are due.
func (p *Process) close(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fail(err)
}

// awaitLastOutput waits for the end of the stream, if this handle started the execution and still owns it.
func (p *Process) awaitLastOutput(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.start != nil && p.ownerKey != "" && p.events != nil && p.changed.wait(ctx, &p.mu) == nil {
	}
}

// The methods from here on need p.mu to be held.

func (p *Process) awaitEnding(ctx context.Context, untilExit bool) error {
	for !p.record.Final() && !(untilExit && p.exit != nil) {
		if p.failure != nil {
			return p.failure
		}
		if notStreaming := p.events == nil || p.events.paused; notStreaming && p.vm.channel.has("records") {
			if err := p.askForEnding(ctx, untilExit); err != nil {
				return err
			}
			continue
		}
		if p.events == nil {
			if p.output.ending != nil {
				return &Error{Code: ErrUnsupported, Message: "this backend cannot wait for a detached handle", Capability: "records"}
			}
			p.startStreaming(&eventStream{retries: p.vm.channel.newRetries()})
		}
		if err := p.changed.wait(ctx, &p.mu); err != nil {
			return err
		}
	}
	return nil
}

// askForEnding fetches the ending with Wait calls. Unlike a stream, those are not held up by unread output.
func (p *Process) askForEnding(ctx context.Context, untilExit bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.active, cancel)()
	p.mu.Unlock()
	record, err := p.calls().wait(ctx, p.ID, untilExit)
	p.mu.Lock()
	if err == nil {
		p.updateRecord(record)
	} else if !p.over() {
		return err
	}
	return nil
}

func (p *Process) checkRecord(message *pb.Execution) (*Record, error) {
	record, err := toRecord(message)
	if err != nil {
		return nil, err
	}
	if record.ID != p.ID {
		return nil, brokenReply("it answered about another execution than %s", p.ID)
	}
	if p.instanceID == "" {
		p.instanceID = record.InstanceID
	}
	return record, nil
}

func (p *Process) updateRecord(record *Record) {
	// Answers may overtake each other, and a final record must not be replaced by an older, active one.
	if p.record != nil && p.record.Final() && !record.Final() {
		return
	}
	if p.record = record; record.Exit != nil {
		p.exit = record.Exit
	}
	if record.Final() {
		p.settle()
		p.noteFinal(record)
		if p.start != nil {
			p.start.ended(record)
		}
	}
	p.changed.notify()
}

func (p *Process) fail(err error) {
	if p.failure == nil {
		p.failure = err
	}
	p.failInput(err)
	p.stopStreaming(err)
	if p.record != nil {
		p.finishAcks(p.record.Acknowledged)
	}
	p.endOutput(err)
	p.settle()
	p.changed.notify()
}
