package frames

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/bulk"
)

const (
	// The read buffer is small, so that most of a large message is read directly into the message's own buffer.
	readBufferBytes = 16 << 10
	// Calls stop adding request data while this many bytes are unsent.
	batchBytes = 256 << 10
	// CREDIT, RESET and PONG frames are queued without waiting. If this much piles up, the backend has stopped reading.
	maxUnsentBytes = 4 << 20
	// Ping after this much silence while calls are open. After a snapshot or a restore, the guest may have lost the
	// connection, and the host finds out only by writing to it.
	pingAfter = time.Second
)

// A Conn is a connection on which the backend has agreed to speak frames.
type Conn struct {
	stream io.ReadWriter
	reader *bufio.Reader
	// life ends with the connection, and its cause says why.
	life          context.Context
	fail          func(error)
	silence       time.Duration
	requestCredit int64
	// slots is a semaphore that holds one value for each open call.
	slots chan struct{}
	// sendToken holds a value while request data may be added to unsent. A call takes the value, adds its frames, and
	// puts it back, so calls take turns and get backpressure.
	sendToken chan struct{}
	// due wakes the writer.
	due chan struct{}

	// mu guards the fields below, and the state of every Call.
	mu         sync.Mutex
	calls      map[uint32]*Call
	lastNumber uint32
	unsent     []byte
	// full means that the send token is withheld until the writer has taken unsent.
	full         bool
	heardAt      time.Time
	awaitingPong bool
	// pingedAfter is the number of the last call opened before the PING. The PONG proves that its OPEN arrived.
	pingedAfter uint32
	tracker     *historyTracker
}

// Start reads the rest of the backend's greeting, and then serves the connection until life ends. It calls fail if the
// backend breaks the protocol, or stays silent for the given time despite a ping. fail must end life and close the
// stream.
func Start(life context.Context, fail func(error), stream io.ReadWriter, first Header, silence time.Duration) (*Conn, error) {
	c := &Conn{
		stream: stream, reader: bufio.NewReaderSize(stream, readBufferBytes), life: life, fail: fail, silence: silence,
		sendToken: make(chan struct{}, 1), due: make(chan struct{}, 1), calls: map[uint32]*Call{}, heardAt: time.Now(),
	}
	payload, err := c.readPayload(first)
	if err != nil {
		return nil, err
	}
	var greeting pb.Greeting
	if proto.Unmarshal(payload, &greeting) != nil || greeting.MaxCalls == 0 {
		return nil, brokenRule("its greeting cannot be read, or allows no calls")
	}
	c.tracker = newHistoryTracker(&greeting, life.Done())
	c.requestCredit = int64(greeting.Credit)
	c.slots = make(chan struct{}, min(greeting.MaxCalls, math.MaxInt32))
	c.sendToken <- struct{}{}
	go func() { fail(c.read()) }()
	go func() { fail(c.write()) }()
	go func() { fail(c.watchSilence()) }()
	go c.pingWhileWaiting()
	return c, nil
}

// MaxCalls returns how many calls may be open at once. Further calls wait.
func (c *Conn) MaxCalls() int { return cap(c.slots) }

// Aged reports whether half of the call numbers are used, so that new calls should go to a new connection.
func (c *Conn) Aged() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastNumber > math.MaxInt32
}

func (c *Conn) read() error {
	for {
		data, err := c.reader.Peek(HeaderBytes)
		if err != nil {
			return err
		}
		header := ParseHeader(data)
		c.reader.Discard(HeaderBytes)
		if pb.FrameType(header.Type) == pb.FrameType_FRAME_TYPE_DATA {
			err = c.readData(header)
		} else if data, err = c.readPayload(header); err == nil {
			err = c.receive(header, data)
		}
		if err != nil {
			return err
		}
	}
}

func checkLength(header Header) error {
	if header.Length > maxPayloadBytes {
		return brokenRule("a frame has %d bytes, and the limit is %d", header.Length, maxPayloadBytes)
	}
	return nil
}

func (c *Conn) readPayload(header Header) ([]byte, error) {
	if err := checkLength(header); err != nil {
		return nil, err
	}
	payload := make([]byte, header.Length)
	_, err := io.ReadFull(c.reader, payload)
	return payload, err
}

// readData passes the payload to its call as it arrives, and skips it if the call is over.
func (c *Conn) readData(header Header) error {
	if err := checkLength(header); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heardAt = time.Now()
	call, left := c.calls[header.Call], header.Length
	if call != nil && left > call.answer.credit {
		return brokenRule("call %d was sent more than its credit", header.Call)
	}
	if call != nil {
		c.tracker.arrived(header.Call)
		c.tracker.accepted()
	}
	for left > 0 && call != nil && call.ending == nil {
		space := call.answer.space(left)
		c.mu.Unlock()
		n, err := c.reader.Read(space)
		c.mu.Lock()
		if err != nil {
			return err
		}
		left -= n
		c.heardAt = time.Now()
		call.arrived(n)
	}
	c.mu.Unlock()
	defer c.mu.Lock()
	_, err := c.reader.Discard(left)
	return err
}

// receive handles any frame except DATA. It ignores a frame of an unknown type, or one for a call that is over.
func (c *Conn) receive(header Header, payload []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heardAt = time.Now()
	kind, call := pb.FrameType(header.Type), c.calls[header.Call]
	if call != nil {
		c.tracker.arrived(header.Call)
	}
	switch {
	case kind == pb.FrameType_FRAME_TYPE_GREETING && header.Call == 0:
		var greeting pb.Greeting
		if proto.Unmarshal(payload, &greeting) != nil {
			return brokenRule("its greeting cannot be read")
		}
		c.tracker.renewed(greeting.InstanceId)
	case kind == pb.FrameType_FRAME_TYPE_PING:
		c.add(pb.FrameType_FRAME_TYPE_PONG, 0, nil)
	case kind == pb.FrameType_FRAME_TYPE_PONG:
		c.awaitingPong = false
		c.tracker.arrived(c.pingedAfter)
	case call == nil:
	case kind == pb.FrameType_FRAME_TYPE_END:
		call.finish(call.answer.ending(payload))
	case kind == pb.FrameType_FRAME_TYPE_RESET:
		call.finish(ErrReset)
	case kind == pb.FrameType_FRAME_TYPE_CREDIT:
		if len(payload) != 4 {
			return brokenRule("a CREDIT frame has %d bytes, and must have 4", len(payload))
		}
		call.requestCredit = min(call.requestCredit+int64(binary.BigEndian.Uint32(payload)), math.MaxInt64/2)
		signal(call.sendable)
	}
	return nil
}

// add queues a frame for the writer. c.mu must be held.
func (c *Conn) add(kind pb.FrameType, call uint32, payload []byte) {
	if len(c.unsent) > maxUnsentBytes {
		c.fail(brokenRule("it does not read the connection"))
		return
	}
	if needed := len(c.unsent) + HeaderBytes + len(payload); needed > cap(c.unsent) {
		smaller := c.unsent
		c.unsent = append(bulk.Buffer(max(needed, 2*len(smaller), bulk.MinBytes)), smaller...)
		bulk.Recycle(smaller)
	}
	c.unsent = appendFrame(c.unsent, kind, call, payload)
	signal(c.due)
}

// releaseSendToken lets the next call add frames, unless too much is unsent. c.mu must be held.
func (c *Conn) releaseSendToken() {
	if c.full = len(c.unsent) >= batchBytes; !c.full {
		c.sendToken <- struct{}{}
	}
}

func (c *Conn) write() error {
	for {
		select {
		case <-c.due:
		case <-c.life.Done():
			return context.Cause(c.life)
		}
		c.mu.Lock()
		batch := c.unsent
		if c.unsent = nil; c.full {
			c.releaseSendToken()
		}
		c.mu.Unlock()
		if len(batch) == 0 {
			continue
		}
		if _, err := c.stream.Write(batch); err != nil {
			return err
		}
		bulk.Recycle(batch)
	}
}

// watchSilence pings a backend that has been silent for half of the limit, and returns an error if it then stays silent
// for the other half.
func (c *Conn) watchSilence() error {
	var lastHeardAtPing time.Time
	for wait := c.silence / 2; ; {
		select {
		case <-time.After(wait):
		case <-c.life.Done():
			return context.Cause(c.life)
		}
		c.mu.Lock()
		dead := c.heardAt.Equal(lastHeardAtPing)
		if wait = c.silence/2 - time.Since(c.heardAt); wait <= 0 {
			c.ping()
			wait, lastHeardAtPing = c.silence/2, c.heardAt
		}
		c.mu.Unlock()
		if dead {
			return fmt.Errorf("it sent nothing for %v, and did not answer a ping", c.silence)
		}
	}
}

func (c *Conn) pingWhileWaiting() {
	ticker := time.NewTicker(pingAfter)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-c.life.Done():
			return
		}
		c.mu.Lock()
		if len(c.calls) > 0 && time.Since(c.heardAt) >= pingAfter {
			c.ping()
		}
		c.mu.Unlock()
	}
}

// ping sends a PING, unless one is already unanswered. c.mu must be held.
func (c *Conn) ping() {
	if !c.awaitingPong {
		c.awaitingPong, c.pingedAfter = true, c.lastNumber
		c.add(pb.FrameType_FRAME_TYPE_PING, 0, nil)
	}
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
