package guestwire

import (
	"cmp"
	"context"
	"io"
	"iter"
	"sync/atomic"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/bulk"
)

const (
	// With this many bytes of stdout or of stderr unread, the owner stops acknowledging.
	fullBytes = 1 << 20
	// Each event counts as this many bytes more than its data, so that a flood of tiny events also fills a queue.
	eventBytes     = 128
	maxJoinedBytes = 32 << 10
	// An owner may hold this much on top of the backend's window: a full buffer for each of the two streams, and the
	// output that the program's pipes still held when it exited.
	ownerSlackBytes    = 4 * fullBytes
	defaultWindowBytes = 4 << 20
	maxWindowBytes     = 64 << 20
)

// A Stream says what an Event holds.
type Stream string

// A terminal's output, and both streams under MergeStderr, are StreamStdout. Output of a stream that only a newer
// agent knows is StreamStderr, where it is seen and cannot corrupt the program's data.
const (
	StreamStdout Stream = "stdout"
	StreamStderr Stream = "stderr"
	// StreamGap stands for a part of the log that is no longer kept.
	StreamGap Stream = "gap"
)

// An Event is a piece of an execution's log. Pieces need not match the program's writes, and may end inside a
// character.
type Event struct {
	Stream Stream
	Data   []byte
	// MissingBytes is the size of a gap.
	MissingBytes int64
	// SizeUnknown says that the agent died while the program ran, so that more than MissingBytes, which can then be 0,
	// may be missing.
	SizeUnknown bool
	// Cursor is the position in the log after this event.
	Cursor int64

	// buffer is what Data arrived in.
	buffer []byte
	// told says that OnGap has been called for this gap. The copies of a gap in the two queues share it.
	told *atomic.Bool
}

// outputEvent and gapEvent check that an event begins at the cursor, so that no byte is lost or repeated unseen.
func outputEvent(cursor int64, from *pb.Output) (Event, error) {
	event := Event{Stream: StreamStdout, Data: from.Data, Cursor: int64(from.Cursor), buffer: from.Data}
	if from.Stream == pb.OutputStream_OUTPUT_STREAM_UNSPECIFIED {
		return event, brokenReply("it sent output of no stream")
	}
	if from.Stream != pb.OutputStream_OUTPUT_STREAM_STDOUT {
		event.Stream = StreamStderr
	}
	return event, checkFollows(cursor, uint64(len(from.Data)), from.Cursor)
}

func gapEvent(cursor int64, from *pb.Gap) (Event, error) {
	event := newGap(int64(from.Bytes), int64(from.Cursor))
	if event.SizeUnknown = from.SizeUnknown; event.SizeUnknown && from.Bytes == 0 && event.Cursor == cursor {
		return event, nil
	}
	return event, checkFollows(cursor, from.Bytes, from.Cursor)
}

func newGap(missingBytes, cursor int64) Event {
	return Event{Stream: StreamGap, MissingBytes: missingBytes, Cursor: cursor, told: new(atomic.Bool)}
}

func checkFollows(cursor int64, size, end uint64) error {
	if size == 0 || size > end || end > maxCursor || end-size != uint64(cursor) {
		return brokenReply("it sent %d bytes of output that end at cursor %d, when cursor %d was next", size, end, cursor)
	}
	return nil
}

// Next returns the next event of both streams in log order, or io.EOF at the end of the output.
func (p *Process) Next(ctx context.Context) (Event, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	stdout, stderr := &p.output.queues[0], &p.output.queues[1]
	for len(stdout.events)+len(stderr.events) == 0 {
		if stdout.dropped && stderr.dropped {
			return Event{}, io.EOF
		}
		if err := p.awaitOutput(ctx, &p.output.arrived); err != nil {
			return Event{}, err
		}
	}
	first := stdout
	if len(stdout.events) == 0 || (len(stderr.events) > 0 && stderr.events[0].precedes(stdout.events[0])) {
		first = stderr
	}
	event := first.shift()
	if event.Stream == StreamGap && len(stderr.events) > 0 && stderr.events[0].told == event.told {
		stderr.shift()
	}
	p.updateFlowControl()
	return event, nil
}

// precedes reports whether e comes before other in the log. A gap of no bytes has the same cursor as the output before
// it, and counts as the later of the two.
func (e Event) precedes(other Event) bool {
	return e.Cursor < other.Cursor || (e.Cursor == other.Cursor && e.Stream != StreamGap)
}

// Events yields what Next returns, up to the end of the output. An error is its last pair. Leaving the loop drops
// nothing: a later one goes on from there.
func (p *Process) Events(ctx context.Context) iter.Seq2[Event, error] {
	return untilEOF(func() (Event, error) { return p.Next(ctx) })
}

// output holds what has arrived and is unread. A gap is put in both queues, since it may hide bytes of either stream.
type output struct {
	queues [2]outputQueue
	// The output before screenCursor has been replaced by a terminal's screen.
	screenCursor int64
	// ending is what readers get after the last event.
	ending           error
	arrived, drained notifier
}

type outputQueue struct {
	events    []Event
	heldBytes int
	dropped   bool
	arrived   notifier
}

func (o *output) heldBytes() int { return o.queues[0].heldBytes + o.queues[1].heldBytes }

func (o *output) wake() {
	o.arrived.notify()
	o.queues[0].arrived.notify()
	o.queues[1].arrived.notify()
}

func (o *output) push(event Event) {
	event, remains := event.after(o.screenCursor)
	if !remains {
		return
	}
	if event.Stream != StreamStderr {
		o.queues[0].push(event)
	}
	if event.Stream != StreamStdout {
		o.queues[1].push(event)
	}
	o.arrived.notify()
}

func (q *outputQueue) push(event Event) {
	if q.dropped {
		bulk.Recycle(event.buffer)
		return
	}
	q.arrived.notify()
	q.heldBytes += len(event.Data)
	if len(q.events) > 0 {
		last := &q.events[len(q.events)-1]
		adjoins := last.Stream == event.Stream && event.Stream != StreamGap && last.Cursor+int64(len(event.Data)) == event.Cursor
		if adjoins && len(last.Data)+len(event.Data) <= maxJoinedBytes {
			last.Data, last.Cursor = append(last.Data, event.Data...), event.Cursor
			return
		}
	}
	q.events = append(q.events, event)
	q.heldBytes += eventBytes
}

func (q *outputQueue) shift() Event {
	event := q.events[0]
	q.events[0] = Event{}
	q.events = q.events[1:]
	q.heldBytes -= len(event.Data) + eventBytes
	return event
}

func (p *Process) drop(q *outputQueue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q.events, q.heldBytes, q.dropped = nil, 0, true
	p.output.wake()
	p.updateFlowControl()
	if p.ownerKey == "" && p.output.queues[0].dropped && p.output.queues[1].dropped {
		p.stopStreaming(nil)
	}
}

// The next four methods need p.mu to be held.

func (p *Process) awaitOutput(ctx context.Context, arrived *notifier) error {
	if p.output.ending != nil {
		return p.output.ending
	}
	if p.events == nil && p.record != nil {
		p.startStreaming(&eventStream{retries: p.vm.channel.newRetries()})
	}
	return arrived.wait(ctx, &p.mu)
}

func (p *Process) endOutput(ending error) {
	p.output.ending = cmp.Or(p.output.ending, ending)
	p.output.wake()
}

// updateFlowControl runs after each change in the unread output. It acknowledges while there is room, and wakes a
// paused stream.
func (p *Process) updateFlowControl() {
	o := &p.output
	if o.heldBytes() <= p.maxUnread() {
		o.drained.notify()
	}
	if !p.manualAck && p.failure == nil && max(o.queues[0].heldBytes, o.queues[1].heldBytes) < fullBytes {
		p.advanceAcks(p.received)
	}
}

func (p *Process) maxUnread() int {
	if p.ownerKey == "" {
		return 2 * fullBytes
	}
	return p.vm.channel.windowBytes() + ownerSlackBytes
}

func (ch *channel) windowBytes() int {
	return int(min(cmp.Or(ch.limits().GetWindowBytes(), defaultWindowBytes), maxWindowBytes))
}
