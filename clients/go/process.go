package guestwire

import (
	"context"
	"io"
	"sync"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// A Process is a handle on one execution. It is safe for concurrent use.
//
// An owner's handle receives all the time, and what holds the program back is acknowledgement. So unread output is
// kept up to a few MiB, and then the program blocks: read both streams, or close the one that is not wanted. A handle
// that owns nothing begins to receive at its first read, and slows nobody.
type Process struct {
	ID  string
	Pid int

	vm *VM
	// start is set if this handle started the execution.
	start *start
	// unwatch frees it from its command's context.
	unwatch             func() bool
	readOnly, manualAck bool
	onGap               func(Event)
	// fromHistory says that the caller asked for what history there is, so what came before that is no gap.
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
	// changed tells of the ending, and of whether a stream can bring it.
	changed notifier

	feed *feed
	// uplink is an open Attach call. Without one, input and acknowledgements go by unary calls, unless redialling.
	uplink     *stream[pb.AttachRequest, pb.Event]
	redialling bool
	received   int64
	// hasReceived says that received is the end of output that was received, and not a place to skip to.
	hasReceived bool
	tail        tail
	output      output
	input       input
	acks        acks
	receipt     receipt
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
func (p *Process) Stdout() io.ReadCloser { return outputReader{p, &p.output.lanes[0]} }

// Stderr is like Stdout.
func (p *Process) Stderr() io.ReadCloser { return outputReader{p, &p.output.lanes[1]} }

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
		p.learn(record)
		p.noteResultGiven()
	}
	return record, err
}

// Detach gives up ownership and stops receiving. The execution runs on, also after its context and [VM.Dispose]. This
// handle's output ends with what it has received. Waiting, Signal and Cancel still work.
func (p *Process) Detach(ctx context.Context) error {
	p.mu.Lock()
	// First, since a redial after the detach would be refused as a replaced owner's.
	p.stopFeed(nil)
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

// adopt takes a record that came by a unary call, in place of opening a stream.
func (p *Process) adopt(response interface{ GetRecord() *pb.Execution }, err error) error {
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	record, err := p.identify(response.GetRecord())
	if err == nil {
		p.learn(record)
		p.updateInput(response.GetRecord().Input)
		// A pipe's reader may be waiting already, and can now open the stream.
		p.output.wake()
	}
	return err
}

func (p *Process) learnNow(record *Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.learn(record)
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
	for p.start != nil && p.ownerKey != "" && p.feed != nil && p.changed.wait(ctx, &p.mu) == nil {
	}
}

// The methods from here on need p.mu to be held.

func (p *Process) awaitEnding(ctx context.Context, untilExit bool) error {
	for !p.record.Final() && !(untilExit && p.exit != nil) {
		if p.failure != nil {
			return p.failure
		}
		if blind := p.feed == nil || p.feed.paused; blind && p.vm.channel.has("records") {
			if err := p.askForEnding(ctx, untilExit); err != nil {
				return err
			}
			continue
		}
		if p.feed == nil {
			if p.output.ending != nil {
				return &Error{Code: ErrUnsupported, Message: "this backend cannot wait for a detached handle", Capability: "records"}
			}
			p.startFeed(&feed{retries: p.vm.channel.newRetries()})
		}
		if err := p.changed.wait(ctx, &p.mu); err != nil {
			return err
		}
	}
	return nil
}

// askForEnding uses unary calls, which no unread output can hold up.
func (p *Process) askForEnding(ctx context.Context, untilExit bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.active, cancel)()
	p.mu.Unlock()
	record, err := p.calls().wait(ctx, p.ID, untilExit)
	p.mu.Lock()
	if err == nil {
		p.learn(record)
	} else if !p.over() {
		return err
	}
	return nil
}

func (p *Process) identify(message *pb.Execution) (*Record, error) {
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

func (p *Process) learn(record *Record) {
	// Calls may cross, and a final status is never taken back.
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
	p.stopFeed(err)
	if p.record != nil {
		p.finishAcks(p.record.Acknowledged)
	}
	p.endOutput(err)
	p.settle()
	p.changed.notify()
}
