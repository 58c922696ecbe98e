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
	// This is small, so that most of a large message is read straight into its own buffer.
	readBufferBytes = 16 << 10
	// Requests wait while this much is unsent.
	batchBytes = 256 << 10
	// CREDIT, RESET and PONG cannot wait. A backend that lets this much gather has stopped reading.
	maxUnsentBytes = 4 << 20
	// After a snapshot or a restore, the guest may have lost the connection and say so only when something is written.
	pingAfter = time.Second
)

// A Conn is a connection on which the backend has taken the offer.
type Conn struct {
	stream io.ReadWriter
	reader *bufio.Reader
	// life ends with the connection, and its cause says why.
	life          context.Context
	fail          func(error)
	silence       time.Duration
	requestCredit int64
	// slots holds a value for each open call.
	slots chan struct{}
	// room holds a value while requests may be added to unsent. Calls take it in turn.
	room chan struct{}
	// due wakes the writer.
	due chan struct{}

	// mu also guards the calls.
	mu         sync.Mutex
	calls      map[uint32]*Call
	lastNumber uint32
	unsent     []byte
	// full says that the writer must put room's value back.
	full         bool
	heardAt      time.Time
	awaitingPong bool
	// pingedAfter is the number of the last call before the PING.
	pingedAfter uint32
	witness     *witness
}

// Start reads the rest of the backend's greeting, and then serves the connection until life ends. fail must end life and
// close the stream. It is called if the backend breaks a rule, or sends nothing for the time of silence although pinged.
func Start(life context.Context, fail func(error), stream io.ReadWriter, first Header, silence time.Duration) (*Conn, error) {
	c := &Conn{
		stream: stream, reader: bufio.NewReaderSize(stream, readBufferBytes), life: life, fail: fail, silence: silence,
		room: make(chan struct{}, 1), due: make(chan struct{}, 1), calls: map[uint32]*Call{}, heardAt: time.Now(),
	}
	payload, err := c.readPayload(first)
	if err != nil {
		return nil, err
	}
	var greeting pb.Greeting
	if proto.Unmarshal(payload, &greeting) != nil || greeting.MaxCalls == 0 {
		return nil, brokenRule("its greeting cannot be read, or allows no calls")
	}
	c.witness = newWitness(&greeting, life.Done())
	c.requestCredit = int64(greeting.Credit)
	c.slots = make(chan struct{}, min(greeting.MaxCalls, math.MaxInt32))
	c.room <- struct{}{}
	go func() { fail(c.read()) }()
	go func() { fail(c.write()) }()
	go func() { fail(c.watchSilence()) }()
	go c.pingWhileWaiting()
	return c, nil
}

// MaxCalls is how many calls may be open at once. Further ones wait.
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
		c.witness.arrived(header.Call)
		c.witness.accepted()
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

// receive takes any frame but DATA. One of an unknown type, or for a call that is over, changes nothing.
func (c *Conn) receive(header Header, payload []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heardAt = time.Now()
	kind, call := pb.FrameType(header.Type), c.calls[header.Call]
	if call != nil {
		c.witness.arrived(header.Call)
	}
	switch {
	case kind == pb.FrameType_FRAME_TYPE_GREETING && header.Call == 0:
		var greeting pb.Greeting
		if proto.Unmarshal(payload, &greeting) != nil {
			return brokenRule("its greeting cannot be read")
		}
		c.witness.renewed(greeting.InstanceId)
	case kind == pb.FrameType_FRAME_TYPE_PING:
		c.add(pb.FrameType_FRAME_TYPE_PONG, 0, nil)
	case kind == pb.FrameType_FRAME_TYPE_PONG:
		c.awaitingPong = false
		c.witness.arrived(c.pingedAfter)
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

// add has a frame sent. It needs c.mu to be held.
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

// giveRoomBack follows the adding of a request's frames. It needs c.mu to be held.
func (c *Conn) giveRoomBack() {
	if c.full = len(c.unsent) >= batchBytes; !c.full {
		c.room <- struct{}{}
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
			c.giveRoomBack()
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

// watchSilence pings a backend that has been silent for half of the limit, and gives it the other half to send anything.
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

// ping needs c.mu to be held.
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
