package guestwire

import (
	"cmp"
	"context"
	"io"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// A stream is replaced by a newer one with the same key. That may be our own delayed redial, so it is worth coming
// back, but it may be another process, and then the two must not push each other out for ever.
const (
	maxReplacements   = 3
	replacementMemory = 5 * time.Second
)

// A feed keeps a process's stream of events open across lost connections.
type feed struct {
	// spawn is the start that its first stream makes, if any.
	spawn    *pb.SpawnRequest
	takeover bool
	retries  *retries
	// opened, if set, gets nil at the first record, or the error that came instead.
	opened chan error

	process *Process
	ctx     context.Context
	stop    context.CancelCauseFunc
	began   bool
	// paused says that it waits for unread output to be read. It is guarded by the process's lock.
	paused bool
}

// A leg is one of a feed's streams.
type leg struct {
	// uplink is nil unless the call is Attach.
	uplink *stream[pb.AttachRequest, pb.Event]
	// inputBefore is how far the backend was known to have got with the input when it was opened.
	inputBefore           int64
	answered, open, ended bool
}

// open returns at the first record.
func (p *Process) open(ctx context.Context, f *feed) error {
	opened := make(chan error, 1)
	f.opened = opened
	p.mu.Lock()
	p.startFeed(f)
	p.mu.Unlock()
	select {
	case err := <-opened:
		return err
	case <-ctx.Done():
		err := aborted(ctx)
		f.stop(clientCause{err})
		<-opened
		return err
	}
}

func (p *Process) startFeed(f *feed) {
	f.process, p.feed = p, f
	f.ctx, f.stop = context.WithCancelCause(context.Background())
	p.vm.setFollowed(p, true)
	go func() {
		defer f.stop(nil)
		if err := f.run(); err != nil {
			f.failed(typed(err))
		}
	}()
}

func (p *Process) stopFeed(cause error) {
	if p.feed != nil {
		p.feed.stop(clientCause{cmp.Or(cause, context.Canceled)})
		p.leaveFeed()
	}
}

func (p *Process) leaveFeed() {
	p.feed, p.uplink, p.redialling = nil, nil, false
	p.vm.setFollowed(p, false)
	p.changed.notify()
}

func (f *feed) run() error {
	p, ch := f.process, f.process.vm.channel
	for replacements := 0; ; {
		var l leg
		failure := f.follow(&l)
		if failure == nil {
			return nil
		}
		p.mu.Lock()
		if p.feed == f && p.uplink != nil {
			p.uplink, p.redialling = nil, true
		}
		p.mu.Unlock()

		err := typed(failure)
		replaced := err.origin == fromBackend && err.Code == ErrAborted && err.Started != StartedNo
		if !replaced || time.Since(f.retries.begunAt) > replacementMemory {
			replacements = 0
		}
		if replaced && replacements < maxReplacements {
			replacements++
			continue
		}
		if l.uplink != nil && !l.answered && refusesAttach(err) {
			if ch.halfDuplex.Store(true); err.origin != fromOverdueCall {
				continue
			}
		}
		if err := f.retries.after(f.ctx, err); err != nil {
			return err
		}
	}
}

// refusesAttach is true of a proxy that refuses a bidirectional call, or waits in vain for the end of its request.
func refusesAttach(err *Error) bool {
	bare := err.Capability == "" && err.ExecutionID == "" && err.Field == ""
	return err.origin == fromOverdueCall || (err.Code == ErrUnsupported && (bare || err.Capability == "attach"))
}

// follow opens one stream, and returns nil after its end event.
func (f *feed) follow(l *leg) error {
	p, ch := f.process, f.process.vm.channel
	p.mu.Lock()
	request, owner := f.request(), p.ownerKey != ""
	l.inputBefore = p.input.position()
	p.mu.Unlock()

	a := f.retries.begin(f.ctx, ch.heartbeat(), 0)
	defer a.end()
	var events interface {
		next() (*pb.Event, error)
		awaitEnd()
	}
	if owner && !ch.halfDuplex.Load() && ch.has("attach") {
		l.uplink = openDuplex(a, ch.process.Attach, &pb.AttachRequest{Kind: &pb.AttachRequest_Open{Open: request}})
		events = l.uplink
	} else {
		events = openStream(a, ch.process.Stream, request)
	}
	for !l.ended {
		event, err := events.next()
		if err != nil {
			return err
		}
		if event == nil {
			return newError(ErrUnavailable, "a stream closed before its end event")
		}
		l.answered = true
		if err := f.take(l, event, a.takeLent()); err != nil {
			return err
		}
	}
	events.awaitEnd()
	return nil
}

func (f *feed) request() *pb.StreamRequest {
	p := f.process
	request := &pb.StreamRequest{Cursor: uint64(p.received)}
	if p.ownerKey != "" {
		request.AckMode = pb.AckMode_ACK_MODE_MANUAL
	}
	if f.spawn != nil {
		request.Execution = &pb.StreamRequest_Start{Start: f.spawn}
		return request
	}
	request.Execution = &pb.StreamRequest_Id{Id: p.ID}
	request.InstanceId, request.OwnerKey, request.OwnerEpoch = p.instanceID, p.ownerKey, p.ownerEpoch
	request.Resumes, request.ReceivedTail = p.hasReceived, p.tail.summary()
	// A repeat must not take it from an owner who came in between.
	request.Takeover = f.takeover && !f.retries.inDoubt()
	return request
}

// take is also given the buffer that the event's data lies in, if that is not its own.
func (f *feed) take(l *leg, event *pb.Event, buffer []byte) (err error) {
	p := f.process
	p.mu.Lock()
	defer p.mu.Unlock()
	if f.ctx.Err() != nil {
		return aborted(f.ctx)
	}
	if event.Kind == nil || event.GetHeartbeat() != nil {
		return nil
	}
	if l.open == (event.GetRecord() != nil) {
		return brokenReply("its stream must have one record, at the beginning")
	}
	switch kind := event.Kind.(type) {
	case *pb.Event_Record:
		err = f.begin(l, kind.Record)
	case *pb.Event_Output:
		output, broken := outputEvent(p.received, kind.Output)
		if buffer != nil {
			output.buffer = buffer
		}
		err = f.deliver(output, broken)
	case *pb.Event_Gap:
		err = f.deliver(gapEvent(p.received, kind.Gap))
	case *pb.Event_Exit:
		p.exit, err = toExit(kind.Exit.Exit)
		p.changed.notify()
	case *pb.Event_Input:
		p.updateInput(kind.Input)
	case *pb.Event_End:
		err = f.end(kind.End)
		l.ended = true
	}
	if p.input.position() > l.inputBefore {
		f.retries.progress()
	}
	return err
}

func (f *feed) begin(l *leg, message *pb.Execution) error {
	p := f.process
	record, err := p.identify(message)
	if err != nil {
		return err
	}
	if in := record.Input; !record.Final() && in != nil && !in.Closed && inputPosition(in.Offset, in.Ended) < l.inputBefore {
		return newError(ErrInterrupted, "the guest has forgotten input that %s was given; was it restored from a snapshot?", p.ID)
	}
	if p.ownerKey != "" && p.ownerEpoch == 0 {
		p.ownerEpoch = record.OwnerEpoch
	}
	l.open, p.uplink, p.redialling = true, l.uplink, false
	p.learn(record)
	p.restartInput(message.Input)
	p.resendAcks(record.Acknowledged)
	p.regulate()

	f.retries.answered()
	f.spawn, f.retries.beforeRepeat, f.retries.limit = nil, nil, p.vm.channel.reconnect
	if !f.began && f.opened != nil {
		f.opened <- nil
	}
	f.began = true
	return nil
}

// deliver waits while too much is unread, which an owner's backend that keeps to its window never brings about.
func (f *feed) deliver(event Event, err error) error {
	if err != nil {
		return err
	}
	p := f.process
	p.tail.add(event)
	// A terminal has no stderr to take a newer backend's stream, so there that is reported as missing.
	if event.Stream == StreamStderr && p.record.Terminal != nil {
		event = newGap(int64(len(event.Data)), event.Cursor)
	}
	p.received, p.hasReceived = event.Cursor, true
	f.retries.progress()
	p.output.push(event)
	p.regulate()
	for err == nil && p.output.weight() > p.maxUnread() {
		f.paused = true
		p.changed.notify()
		err = p.output.drained.wait(f.ctx, &p.mu)
	}
	f.paused = false
	return err
}

func (f *feed) end(message *pb.Execution) error {
	p := f.process
	record, err := p.identify(message)
	switch {
	case err != nil:
		return err
	case !record.Final():
		return brokenReply("its stream ended while the status was %s", record.Status)
	case record.OutputBytes > p.received:
		return brokenReply("its stream ended at cursor %d of %d", p.received, record.OutputBytes)
	}
	p.leaveFeed()
	if message.Input != nil {
		message.Input.Closed = true
	}
	p.updateInput(message.Input)
	if !p.manualAck {
		p.acks.cursor = p.received
	}
	p.finishAcks(record.Acknowledged)
	if record.Status == StatusInterrupted {
		p.endOutput(record.stopError())
	}
	p.endOutput(io.EOF)
	p.learn(record)
	p.receipt.end = record
	p.confirmIfReceived()
	return nil
}

func (f *feed) failed(err *Error) {
	p := f.process
	if !f.began && f.opened != nil {
		// The start may be made again, under another id.
		p.mu.Lock()
		if p.feed == f {
			p.leaveFeed()
		}
		p.mu.Unlock()
		f.opened <- err
		return
	}
	// A restarted agent has lost the output but may have kept the record, whose status is the better answer.
	if err.Code == ErrInterrupted {
		if record, err := p.calls().Get(f.ctx, p.ID); err == nil {
			p.learnNow(record)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if f.ctx.Err() == nil {
		// Nothing more is acknowledged: the backend is gone, or has another owner.
		p.acks.cursor = 0
		if err.Code == ErrAlreadyAttached || err.Code == ErrAborted {
			p.noteOwnershipLost()
		}
		p.fail(err.about(p.ID, cmp.Or(err.Started, StartedYes)))
	}
}
