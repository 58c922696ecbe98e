package guestwire

import (
	"context"
	"errors"
	"slices"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/bulk"
)

// This file sends a program's input.
//
// Each write carries its offset, and the backend skips the bytes that it already has, so a write is safe to repeat. The
// client keeps every byte until the backend reports that it has accepted it. After a lost connection, it sends the rest
// again from the offset in the new stream's record.
//
// Four offsets describe the state. "written" counts the bytes that the application has given, "sent" those that have
// left on the present connection, and "accepted" those that the backend has reported. So accepted <= sent <= written.
// "limit" is the backend's credit: the offset up to which it accepts input without waiting. Here "written" passes it by
// one byte at most. A unary call sends that byte, and the backend holds the call until there is more credit.

const (
	inputPieceBytes     = 256 << 10
	maxJoinedInputBytes = 64 << 10
	// Every backend gives at least this much credit, so the application may write that much before the start.
	minInputCredit = 256 << 10
	// The backend is untrusted, so no more credit than this is taken from it.
	maxInputCredit = 64 << 20
	// How long a write is repeated while the backend has no memory for it.
	inputRoomWait = 2 * time.Minute
)

// input is the state of a process's input.
type input struct {
	pieces                         []inputPiece
	accepted, sent, written, limit int64
	// sendingFrom is where the data begins that is being sent outside the lock.
	sendingFrom int64
	// known is set once the backend has told its state.
	known bool
	// closing says that the application has ended the input, endSent that the end has left on the present connection,
	// and ended that the backend has accepted it.
	closing, endSent, ended bool
	writing, sending        bool
	failure                 *Error
	// refusedSince is when the backend began to have no memory for writes.
	refusedSince time.Time
	changed      notifier
}

type inputPiece struct {
	offset int64
	data   []byte
}

func (piece inputPiece) end() int64 { return piece.offset + int64(len(piece.data)) }

// inputPosition says how much input the backend has. The end of input counts as one more byte.
func inputPosition(offset int64, ended bool) int64 {
	if ended {
		return offset + 1
	}
	return offset
}

func (in *input) position() int64 { return inputPosition(in.accepted, in.ended) }

// waitsForRoom reports whether a write that failed should be sent again, which its offset makes safe.
func (in *input) waitsForRoom(err error) bool {
	if in.refusedSince.IsZero() {
		in.refusedSince = time.Now()
	}
	return errors.Is(err, ErrQuotaExceeded) && time.Since(in.refusedSince) < inputRoomWait
}

// keep copies data, since the caller may reuse its buffer while these bytes still have to be sent again.
func (in *input) keep(data []byte) {
	// Small writes are joined. Appending changes no byte that is being sent.
	if last := len(in.pieces) - 1; last >= 0 && len(in.pieces[last].data)+len(data) <= maxJoinedInputBytes {
		in.pieces[last].data = append(in.pieces[last].data, data...)
	} else {
		in.pieces = append(in.pieces, inputPiece{in.written, append(bulk.Buffer(len(data)), data...)})
	}
	in.written += int64(len(data))
}

// dropAccepted forgets what the backend has. A piece that may still be being sent is left to the garbage collector.
func (in *input) dropAccepted() {
	in.pieces = slices.DeleteFunc(in.pieces, func(piece inputPiece) bool {
		accepted := piece.end() <= in.accepted
		if accepted && (!in.sending || piece.end() <= in.sendingFrom) {
			bulk.Recycle(piece.data)
		}
		return accepted
	})
}

// toSend returns the first part of a range, which is the whole only if that lies in one piece.
func (in *input) toSend(from, to int64) []byte {
	in.sendingFrom = from
	for _, piece := range in.pieces {
		if from < piece.end() && from < to {
			return piece.data[from-piece.offset : min(to, piece.end())-piece.offset]
		}
	}
	return nil
}

type inputWriter struct{ process *Process }

// Write returns once the guest has room for all of data. As with a pipe, concurrent writes do not mix.
func (w inputWriter) Write(data []byte) (n int, err error) {
	p, in := w.process, &w.process.input
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkWritable(); err != nil {
		return 0, err
	}
	for in.writing {
		in.changed.wait(context.Background(), &p.mu)
	}
	in.writing = true
	defer func() {
		in.writing = false
		in.changed.notify()
	}()
	for {
		switch {
		case n == len(data) && in.written <= in.limit:
			return n, nil
		case in.failure != nil:
			return n, in.failure
		case in.closing || in.ended:
			return n, p.inputError(ErrInvalidState, "has been ended")
		case in.written > in.limit:
			in.changed.wait(context.Background(), &p.mu)
		default:
			size := min(len(data)-n, inputPieceBytes, int(max(in.limit-in.written, 1)))
			in.keep(data[n : n+size])
			n += size
			p.pumpInput()
		}
	}
}

// Close returns once the guest has all of the input, and its end. As with a pipe, it succeeds after the program has
// gone, unless some input never reached it.
func (w inputWriter) Close() error {
	p, in := w.process, &w.process.input
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkWritable(); err != nil {
		return err
	}
	in.closing = true
	in.changed.notify()
	p.pumpInput()
	for in.known && !in.ended && in.failure == nil {
		in.changed.wait(context.Background(), &p.mu)
	}
	if in.failure == nil || (in.accepted == in.written && (in.ended || in.failure.Errno == "EPIPE")) {
		return nil
	}
	return in.failure
}

// The methods from here on need p.mu to be held, but for sendInput.

func (p *Process) checkWritable() error {
	if p.readOnly {
		return newError(ErrInvalidState, "%s was attached read-only", p.ID).about(p.ID, StartedYes)
	}
	return nil
}

func (p *Process) inputError(code Code, problem string) *Error {
	return newError(code, "the input of %s %s", p.ID, problem).about(p.ID, StartedYes)
}

// flushInput returns once the backend has all that its credit allows.
func (p *Process) flushInput(ctx context.Context) error {
	in := &p.input
	// An Attach call reports input only as it renews the credit, whereas a unary call is answered at once.
	p.attachCall, p.redialling = nil, false
	p.pumpInput()
	goal := min(in.written, in.limit)
	for in.failure == nil && in.position() < inputPosition(goal, in.closing && goal == in.written) {
		if err := in.changed.wait(ctx, &p.mu); err != nil {
			return err
		}
	}
	return nil
}

// restartInput is called when a new stream has begun. Whatever the backend has not accepted is sent again.
func (p *Process) restartInput(state *pb.InputState) {
	p.input.sent, p.input.endSent = p.input.accepted, false
	p.updateInput(state)
}

// updateInput takes in what the backend reports. An answer and an event may overtake each other, so an older state
// changes nothing.
func (p *Process) updateInput(state *pb.InputState) {
	in := &p.input
	if in.failure != nil {
		return
	}
	if state == nil {
		p.failInput(p.inputError(ErrInvalidState, "was not opened: call StdinPipe before the start"))
		return
	}
	offset := int64(min(state.Offset, maxCursor))
	// Any caller may write to an execution that has no owner. If none of our bytes are under way, we go on after
	// theirs.
	if offset > in.written && in.known && in.accepted < in.written {
		p.failInput(p.inputError(ErrInvalidState, "is being written by another caller too"))
		return
	}
	in.known = true
	in.accepted, in.sent, in.written = max(in.accepted, offset), max(in.sent, offset), max(in.written, offset)
	in.limit = max(in.limit, offset, int64(min(state.Limit, uint64(offset+maxInputCredit))))
	in.ended = in.ended || state.Ended
	in.dropAccepted()
	if state.Closed {
		closed := p.inputError(ErrIOFailed, "was closed by the program")
		closed.Errno = "EPIPE"
		p.failInput(closed)
	}
	p.pumpInput()
	in.changed.notify()
}

func (p *Process) failInput(err error) {
	if p.input.failure == nil {
		p.input.failure, p.input.pieces = typed(err), nil
		p.input.changed.notify()
	}
}

func (p *Process) inputDue() bool {
	switch in := &p.input; {
	case !in.known || in.failure != nil || in.ended || p.redialling:
		return false
	case p.attachCall == nil:
		return in.accepted < in.written || in.closing
	default:
		return in.sent < min(in.written, in.limit) || (in.closing && !in.endSent && in.sent == in.written)
	}
}

func (p *Process) pumpInput() {
	if p.inputDue() && !p.input.sending {
		p.input.sending = true
		go p.sendInput()
	}
}

func (p *Process) sendInput() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.inputDue() {
		if p.attachCall != nil {
			p.sendInputOnStream()
		} else {
			p.sendInputByCall()
		}
	}
	p.input.sending = false
}

func (p *Process) sendInputOnStream() {
	in, attachCall := &p.input, p.attachCall
	request := &pb.WriteInputRequest{Offset: new(uint64(in.sent)), Data: in.toSend(in.sent, min(in.written, in.limit))}
	in.sent += int64(len(request.Data))
	in.endSent = in.closing && in.sent == in.written
	request.Eof = in.endSent
	p.mu.Unlock()
	defer p.mu.Lock()
	attachCall.send(&pb.AttachRequest{Kind: &pb.AttachRequest_Input{Input: request}})
}

func (p *Process) sendInputByCall() {
	ch, in := p.vm.channel, &p.input
	request, before := p.inputRequest(), in.position()
	request.Offset, request.Data = new(uint64(in.accepted)), in.toSend(in.accepted, min(in.written, max(in.limit, in.accepted+1)))
	request.Eof = in.closing && in.accepted+int64(len(request.Data)) == in.written
	p.mu.Unlock()
	response, err := call(ch.life, ch, ch.process.WriteInput, request, callOptions{hold: defaultHold})
	p.mu.Lock()
	switch {
	case err == nil:
		in.refusedSince = time.Time{}
		p.updateInput(response.Input)
	case !in.waitsForRoom(err):
		p.failInput(err)
	}
	if in.position() == before && in.failure == nil {
		p.mu.Unlock()
		defer p.mu.Lock()
		sleep(ch.life, pollPause)
	}
}

func (p *Process) inputRequest() *pb.WriteInputRequest {
	return &pb.WriteInputRequest{Id: p.ID, InstanceId: p.instanceID, OwnerKey: p.ownerKey, OwnerEpoch: p.ownerEpoch}
}
