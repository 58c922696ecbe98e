package guestwire

import (
	"cmp"
	"context"
	"io"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// This file keeps a Process's stream of events open across lost connections. The Process holds what must outlive any
// one connection: the cursor of the output that has arrived, the unread output, the input that the backend has not
// accepted, and the newest record. docs/traces.md describes the algorithm.
//
// An owner keeps a stream open from the start to the end, and always reads it. To slow the program down, the owner
// holds back its acknowledgements, so that the backend's window fills. An observer acknowledges nothing. Its stream is
// opened only when the application asks for output, and is paused while too much of that is unread. Whenever no stream
// is being read, the ending is fetched with Wait.

// The backend ends an owner's stream with ABORTED when a newer stream has the same key. The newer one may be this
// client's own redial that arrived late, so the client opens its stream again. But it may also belong to another
// process, and then the two would replace each other for ever. So the client gives way after a few replacements in
// quick succession.
const (
	maxReplacements   = 3
	replacementMemory = 5 * time.Second
)

// An eventStream is the goroutine that reads a process's events, through one call after another.
type eventStream struct {
	// spawn is the start that each call repeats until the first record has arrived. It is nil for an execution that was
	// joined.
	spawn    *pb.SpawnRequest
	takeover bool
	retries  *retries
	// opened, if set, gets nil at the first record, or the error that came instead.
	opened chan error

	process *Process
	ctx     context.Context
	stop    context.CancelCauseFunc
	began   bool
	// paused says that the goroutine is waiting for the application to read some output. The process's lock guards it.
	paused bool
}

// A streamAttempt is one Stream or Attach call of an eventStream.
type streamAttempt struct {
	// attachCall is nil unless the call is Attach.
	attachCall *stream[pb.AttachRequest, pb.Event]
	// inputBefore is how much input the backend was known to have when the call was opened.
	inputBefore           int64
	answered, open, ended bool
}

// open starts the stream, and returns when its first record has arrived.
func (p *Process) open(ctx context.Context, s *eventStream) error {
	opened := make(chan error, 1)
	s.opened = opened
	p.mu.Lock()
	p.startStreaming(s)
	p.mu.Unlock()
	select {
	case err := <-opened:
		return err
	case <-ctx.Done():
		err := aborted(ctx)
		s.stop(clientCause{err})
		<-opened
		return err
	}
}

func (p *Process) startStreaming(s *eventStream) {
	s.process, p.events = p, s
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	p.vm.setStreaming(p, true)
	go func() {
		defer s.stop(nil)
		if err := s.run(); err != nil {
			s.failed(typed(err))
		}
	}()
}

func (p *Process) stopStreaming(cause error) {
	if p.events != nil {
		p.events.stop(clientCause{cmp.Or(cause, context.Canceled)})
		p.streamingEnded()
	}
}

func (p *Process) streamingEnded() {
	p.events, p.attachCall, p.redialling = nil, nil, false
	p.vm.setStreaming(p, false)
	p.changed.notify()
}

func (s *eventStream) run() error {
	p, ch := s.process, s.process.vm.channel
	for replacements := 0; ; {
		var at streamAttempt
		failure := s.readOne(&at)
		if failure == nil {
			return nil
		}
		p.mu.Lock()
		if p.events == s && p.attachCall != nil {
			p.attachCall, p.redialling = nil, true
		}
		p.mu.Unlock()

		err := typed(failure)
		replaced := err.origin == fromBackend && err.Code == ErrAborted && err.Started != StartedNo
		if !replaced || time.Since(s.retries.begunAt) > replacementMemory {
			replacements = 0
		}
		if replaced && replacements < maxReplacements {
			replacements++
			continue
		}
		if at.attachCall != nil && !at.answered && refusesAttach(err) {
			if ch.halfDuplex.Store(true); err.origin != fromOverdueCall {
				continue
			}
		}
		if err := s.retries.after(s.ctx, err); err != nil {
			return err
		}
	}
}

// refusesAttach reports whether a proxy cannot carry Attach. It either refuses the bidirectional call, or waits for the
// request to end, which never happens.
func refusesAttach(err *Error) bool {
	bare := err.Capability == "" && err.ExecutionID == "" && err.Field == ""
	return err.origin == fromOverdueCall || (err.Code == ErrUnsupported && (bare || err.Capability == "attach"))
}

// readOne makes one Stream or Attach call, and returns nil after its end event.
func (s *eventStream) readOne(at *streamAttempt) error {
	p, ch := s.process, s.process.vm.channel
	p.mu.Lock()
	request, owner := s.request(), p.ownerKey != ""
	at.inputBefore = p.input.position()
	p.mu.Unlock()

	a := s.retries.begin(s.ctx, ch.heartbeat(), 0)
	defer a.end()
	var events interface {
		next() (*pb.Event, error)
		awaitEnd()
	}
	if owner && !ch.halfDuplex.Load() && ch.has("attach") {
		at.attachCall = openDuplex(a, ch.process.Attach, &pb.AttachRequest{Kind: &pb.AttachRequest_Open{Open: request}})
		events = at.attachCall
	} else {
		events = openStream(a, ch.process.Stream, request)
	}
	for !at.ended {
		event, err := events.next()
		if err != nil {
			return err
		}
		if event == nil {
			return newError(ErrUnavailable, "a stream closed before its end event")
		}
		at.answered = true
		if err := s.take(at, event, a.takeLent()); err != nil {
			return err
		}
	}
	events.awaitEnd()
	return nil
}

func (s *eventStream) request() *pb.StreamRequest {
	p := s.process
	request := &pb.StreamRequest{Cursor: uint64(p.received)}
	if p.ownerKey != "" {
		request.AckMode = pb.AckMode_ACK_MODE_MANUAL
	}
	if s.spawn != nil {
		request.Execution = &pb.StreamRequest_Start{Start: s.spawn}
		return request
	}
	request.Execution = &pb.StreamRequest_Id{Id: p.ID}
	request.InstanceId, request.OwnerKey, request.OwnerEpoch = p.instanceID, p.ownerKey, p.ownerEpoch
	request.Resumes, request.ReceivedTail = p.hasReceived, p.tail.summary()
	// A repeat does not ask for a takeover, since it could push out an owner who came in between.
	request.Takeover = s.takeover && !s.retries.inDoubt()
	return request
}

// take handles one event. If the event's data lies in a pooled buffer, that is given as buffer.
func (s *eventStream) take(at *streamAttempt, event *pb.Event, buffer []byte) (err error) {
	p := s.process
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.ctx.Err() != nil {
		return aborted(s.ctx)
	}
	if event.Kind == nil || event.GetHeartbeat() != nil {
		return nil
	}
	if at.open == (event.GetRecord() != nil) {
		return brokenReply("its stream must have one record, at the beginning")
	}
	switch kind := event.Kind.(type) {
	case *pb.Event_Record:
		err = s.onFirstRecord(at, kind.Record)
	case *pb.Event_Output:
		output, broken := outputEvent(p.received, kind.Output)
		if buffer != nil {
			output.buffer = buffer
		}
		err = s.deliver(output, broken)
	case *pb.Event_Gap:
		err = s.deliver(gapEvent(p.received, kind.Gap))
	case *pb.Event_Exit:
		p.exit, err = toExit(kind.Exit.Exit)
		p.changed.notify()
	case *pb.Event_Input:
		p.updateInput(kind.Input)
	case *pb.Event_End:
		err = s.onEnd(kind.End)
		at.ended = true
	}
	if p.input.position() > at.inputBefore {
		s.retries.progress()
	}
	return err
}

// onFirstRecord takes the record with which each call begins, and sends again the input and acknowledgements that it
// lacks.
func (s *eventStream) onFirstRecord(at *streamAttempt, message *pb.Execution) error {
	p := s.process
	record, err := p.checkRecord(message)
	if err != nil {
		return err
	}
	if in := record.Input; !record.Final() && in != nil && !in.Closed && inputPosition(in.Offset, in.Ended) < at.inputBefore {
		return newError(ErrInterrupted, "the guest has forgotten input that %s was given; was it restored from a snapshot?", p.ID)
	}
	if p.ownerKey != "" && p.ownerEpoch == 0 {
		p.ownerEpoch = record.OwnerEpoch
	}
	at.open, p.attachCall, p.redialling = true, at.attachCall, false
	p.updateRecord(record)
	p.restartInput(message.Input)
	p.resendAcks(record.Acknowledged)
	p.updateFlowControl()

	s.retries.answered()
	s.spawn, s.retries.beforeRepeat, s.retries.limit = nil, nil, p.vm.channel.reconnect
	if !s.began && s.opened != nil {
		s.opened <- nil
	}
	s.began = true
	return nil
}

// deliver queues output, and waits while too much is unread. That never happens to an owner if the backend keeps to its
// window.
func (s *eventStream) deliver(event Event, err error) error {
	if err != nil {
		return err
	}
	p := s.process
	p.tail.add(event)
	// Output of a stream that only a newer backend knows arrives as stderr. A terminal has no stderr, so its reader
	// gets a gap.
	if event.Stream == StreamStderr && p.record.Terminal != nil {
		event = newGap(int64(len(event.Data)), event.Cursor)
	}
	p.received, p.hasReceived = event.Cursor, true
	s.retries.progress()
	p.output.push(event)
	p.updateFlowControl()
	for err == nil && p.output.heldBytes() > p.maxUnread() {
		s.paused = true
		p.changed.notify()
		err = p.output.drained.wait(s.ctx, &p.mu)
	}
	s.paused = false
	return err
}

func (s *eventStream) onEnd(message *pb.Execution) error {
	p := s.process
	record, err := p.checkRecord(message)
	switch {
	case err != nil:
		return err
	case !record.Final():
		return brokenReply("its stream ended while the status was %s", record.Status)
	case record.OutputBytes > p.received:
		return brokenReply("its stream ended at cursor %d of %d", p.received, record.OutputBytes)
	}
	p.streamingEnded()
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
	p.updateRecord(record)
	p.confirmation.end = record
	p.confirmIfReceived()
	return nil
}

func (s *eventStream) failed(err *Error) {
	p := s.process
	if !s.began && s.opened != nil {
		// The start may be made again, under another id.
		p.mu.Lock()
		if p.events == s {
			p.streamingEnded()
		}
		p.mu.Unlock()
		s.opened <- err
		return
	}
	// An agent that has restarted has lost the output, but may have kept the record. Its status tells more than the
	// error.
	if err.Code == ErrInterrupted {
		if record, err := p.calls().Get(s.ctx, p.ID); err == nil {
			p.lockAndUpdateRecord(record)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.ctx.Err() == nil {
		// Nothing more is acknowledged: the backend is gone, or has another owner.
		p.acks.cursor = 0
		if err.Code == ErrAlreadyAttached || err.Code == ErrAborted {
			p.noteOwnershipLost()
		}
		p.fail(err.about(p.ID, cmp.Or(err.Started, StartedYes)))
	}
}
