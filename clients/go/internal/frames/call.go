package frames

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"

	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/bulk"
)

// ErrOpenTooLong says that a call's path and token do not fit into its OPEN.
var ErrOpenTooLong = fmt.Errorf("a call's path and token may have at most %d bytes together", maxOpenBytes)

// CallOptions describes a call.
type CallOptions struct {
	Path, Authorization string
	// MaxMessageBytes is the size limit for each message of the answer.
	MaxMessageBytes int64
	// MayLeave is called just before the call's first byte is queued for sending. If it returns false, nothing is sent.
	MayLeave func() bool
	// OnProgress is called when part of a message arrives while Receive is waiting. It must not block.
	OnProgress func()
}

// A Call is one RPC, unary or streaming. One goroutine may send while another receives, and any may close it.
type Call struct {
	conn    *Conn
	ctx     context.Context
	options CallOptions
	// sendable wakes Send, and receivable wakes Receive.
	sendable, receivable chan struct{}

	// number is 0 until the OPEN is sent.
	number        uint32
	requestCredit int64
	answer        answer
	waiting       bool
	// ending is what Receive returns after the last message.
	ending error
}

// NewCall creates a call, which must be closed. Nothing is sent until its first Send. The context ends its waits.
func (c *Conn) NewCall(ctx context.Context, options CallOptions) *Call {
	return &Call{
		conn: c, ctx: ctx, options: options, sendable: make(chan struct{}, 1), receivable: make(chan struct{}, 1),
		requestCredit: c.requestCredit, answer: answer{maxMessageBytes: options.MaxMessageBytes, credit: windowBytes},
	}
}

// NewMessage returns a buffer for Send, with space reserved for the prefix. Append a message of the given size to it.
func NewMessage(size int) []byte { return bulk.Buffer(prefixBytes + size)[:prefixBytes] }

// Send sends a buffer from NewMessage, and takes ownership of it. If last is set, it also ends the request. It returns
// io.EOF if the call is over, and Receive then returns the outcome.
func (call *Call) Send(message []byte, last bool) (err error) {
	defer bulk.Recycle(message)
	message[0] = 0
	binary.BigEndian.PutUint32(message[1:], uint32(len(message)-prefixBytes))
	rest := message
	if call.number == 0 {
		rest, err = call.open(rest, last)
	}
	for err == nil && len(rest) > 0 {
		rest, err = call.sendMore(rest, last)
	}
	return err
}

// open waits for a free call slot, sends the OPEN with as much of the data as the credit allows, and returns the rest.
func (call *Call) open(data []byte, last bool) ([]byte, error) {
	c := call.conn
	c.mu.Lock()
	open := &pb.Open{Path: call.options.Path, Authorization: call.options.Authorization, Credit: windowBytes, History: c.tracker.history}
	c.mu.Unlock()
	payload, err := proto.Marshal(open)
	if err != nil {
		return nil, err
	}
	if len(payload) > maxOpenBytes {
		return nil, ErrOpenTooLong
	}
	select {
	case c.slots <- struct{}{}:
	case <-call.ctx.Done():
		return nil, call.interruption()
	case <-c.life.Done():
		return nil, call.interruption()
	}
	if err := call.await(c.sendToken); err != nil {
		<-c.slots
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.releaseSendToken()
	if c.lastNumber == math.MaxUint32 {
		c.fail(errors.New("the connection has used up its call numbers"))
	}
	if err = call.interruption(); err == nil && (call.ending != nil || !call.options.MayLeave()) {
		err = context.Canceled
	}
	if err != nil {
		<-c.slots
		return nil, err
	}
	c.tracker.register()
	c.lastNumber++
	call.number, c.calls[c.lastNumber] = c.lastNumber, call
	c.add(pb.FrameType_FRAME_TYPE_OPEN, call.number, payload)
	return call.addData(data, last), nil
}

// sendMore waits for credit and for the send token, sends one frame, and returns the rest of the data.
func (call *Call) sendMore(data []byte, last bool) ([]byte, error) {
	c := call.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	for call.requestCredit == 0 && call.ending == nil {
		if err := call.awaitUnlocked(call.sendable); err != nil {
			return nil, err
		}
	}
	if call.ending == nil {
		if err := call.awaitUnlocked(c.sendToken); err != nil {
			return nil, err
		}
		defer c.releaseSendToken()
	}
	if call.ending != nil {
		return nil, io.EOF
	}
	return call.addData(data, last), nil
}

// Receive returns the next message, whose buffer then belongs to the caller. After the last message it returns io.EOF
// if the call succeeded. Otherwise it returns a StatusError, an AnswerError, ErrReset, or the reason why the context or
// the connection ended.
func (call *Call) Receive() ([]byte, error) {
	call.conn.mu.Lock()
	defer call.conn.mu.Unlock()
	for call.ctx.Err() == nil {
		switch {
		case len(call.answer.whole) > 0:
			defer call.renewCredit()
			return call.answer.shift(), nil
		case call.ending != nil:
			return nil, call.ending
		case call.conn.life.Err() != nil:
			return nil, context.Cause(call.conn.life)
		}
		call.waiting = true
		call.awaitUnlocked(call.receivable)
		call.waiting = false
	}
	return nil, call.ctx.Err()
}

// Close resets the call, unless it is over.
func (call *Call) Close() {
	call.conn.mu.Lock()
	defer call.conn.mu.Unlock()
	call.reset(net.ErrClosed)
}

func (call *Call) await(wake chan struct{}) error {
	select {
	case <-wake:
		return nil
	case <-call.ctx.Done():
	case <-call.conn.life.Done():
	}
	return call.interruption()
}

func (call *Call) interruption() error {
	return cmp.Or(call.ctx.Err(), context.Cause(call.conn.life))
}

// The methods from here on need the connection's lock to be held.

func (call *Call) awaitUnlocked(wake chan struct{}) error {
	call.conn.mu.Unlock()
	defer call.conn.mu.Lock()
	return call.await(wake)
}

func (call *Call) addData(data []byte, last bool) (rest []byte) {
	size := int(min(int64(len(data)), call.requestCredit, maxPayloadBytes))
	if size > 0 {
		call.requestCredit -= int64(size)
		call.conn.add(pb.FrameType_FRAME_TYPE_DATA, call.number, data[:size])
	}
	if last && size == len(data) {
		call.conn.add(pb.FrameType_FRAME_TYPE_END, call.number, nil)
	}
	return data[size:]
}

// arrived is called after n bytes have been read into the buffer from answer.space.
func (call *Call) arrived(n int) {
	if err := call.answer.filled(n); err != nil {
		call.reset(err)
	} else if len(call.answer.whole) > 0 {
		signal(call.receivable)
	} else if call.waiting && call.answer.missingBytes > 0 {
		call.options.OnProgress()
	}
	call.renewCredit()
}

func (call *Call) renewCredit() {
	if call.ending != nil {
		return
	}
	if more := call.answer.newCredit(); more > 0 {
		call.conn.add(pb.FrameType_FRAME_TYPE_CREDIT, call.number, binary.BigEndian.AppendUint32(nil, uint32(more)))
	}
}

// reset aborts the call. It queues the RESET before it frees the slot, so that the next call's OPEN cannot overtake it.
func (call *Call) reset(ending error) {
	if call.ending != nil {
		return
	}
	if call.number != 0 && call.conn.life.Err() == nil {
		call.conn.add(pb.FrameType_FRAME_TYPE_RESET, call.number, nil)
	}
	call.finish(ending)
}

func (call *Call) finish(ending error) {
	if call.ending = ending; call.number != 0 {
		delete(call.conn.calls, call.number)
		<-call.conn.slots
	}
	signal(call.sendable)
	signal(call.receivable)
}
