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
	// MaxMessageBytes bounds each message of the answer.
	MaxMessageBytes int64
	// MayLeave is asked just before the call's first byte is given to the writer. With false, none is.
	MayLeave func() bool
	// OnProgress is called when a part of the answer arrives while Receive waits. It must not block.
	OnProgress func()
}

// A Call is one call of any kind. One goroutine may send while another receives, and any may close it.
type Call struct {
	conn    *Conn
	ctx     context.Context
	options CallOptions
	// These wake Send and Receive.
	sendable, receivable chan struct{}

	// number is 0 until the OPEN is sent.
	number        uint32
	requestCredit int64
	answer        answer
	waiting       bool
	// ending is what Receive returns after the last message.
	ending error
}

// NewCall sends nothing: the call opens with its first message. It must be closed. The context ends its waits.
func (c *Conn) NewCall(ctx context.Context, options CallOptions) *Call {
	return &Call{
		conn: c, ctx: ctx, options: options, sendable: make(chan struct{}, 1), receivable: make(chan struct{}, 1),
		requestCredit: c.requestCredit, answer: answer{maxMessageBytes: options.MaxMessageBytes, credit: windowBytes},
	}
}

// NewMessage returns a buffer for Send, to which a message of that size is to be appended.
func NewMessage(size int) []byte { return bulk.Buffer(prefixBytes + size)[:prefixBytes] }

// Send takes a buffer from NewMessage for good. With last, the request ends there. It returns io.EOF if the call is over,
// and then Receive says how.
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

// open sends the OPEN along with as much of the data as it can, and returns the rest.
func (call *Call) open(data []byte, last bool) ([]byte, error) {
	c := call.conn
	c.mu.Lock()
	open := &pb.Open{Path: call.options.Path, Authorization: call.options.Authorization, Credit: windowBytes, History: c.witness.history}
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
	if err := call.await(c.room); err != nil {
		<-c.slots
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.giveRoomBack()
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
	c.witness.file()
	c.lastNumber++
	call.number, c.calls[c.lastNumber] = c.lastNumber, call
	c.add(pb.FrameType_FRAME_TYPE_OPEN, call.number, payload)
	return call.addData(data, last), nil
}

// sendMore waits for credit and then for its turn, sends one frame, and returns the rest of the data.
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
		if err := call.awaitUnlocked(c.room); err != nil {
			return nil, err
		}
		defer c.giveRoomBack()
	}
	if call.ending != nil {
		return nil, io.EOF
	}
	return call.addData(data, last), nil
}

// Receive returns the next message, whose buffer is the caller's. After the last it returns io.EOF for a success, and
// otherwise a StatusError, an AnswerError, ErrReset, or why the context or the connection has ended.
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

// arrived follows the reading of n bytes into the answer's space.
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

// reset adds the RESET before it frees the slot, so that the OPEN of the call that takes the slot cannot overtake it.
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
