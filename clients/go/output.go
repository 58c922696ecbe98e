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
	// A stream with this much unread is full.
	fullBytes = 1 << 20
	// What an event costs beside its bytes, so that a flood of tiny ones fills a buffer too.
	eventBytes     = 128
	maxJoinedBytes = 32 << 10
	// What an owner may hold on top of a window: a full buffer for each stream, and what the pipes held at the exit.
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

// An Event is a piece of an execution's log. Its bounds mean nothing, and may fall inside a character.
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
	// told is shared by the two copies of a gap.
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
	stdout, stderr := &p.output.lanes[0], &p.output.lanes[1]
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
	p.regulate()
	return event, nil
}

// precedes allows for a gap of no bytes, which has the cursor of the output before it.
func (e Event) precedes(other Event) bool {
	return e.Cursor < other.Cursor || (e.Cursor == other.Cursor && e.Stream != StreamGap)
}

// Events yields what Next returns, up to the end of the output. An error is its last pair. Leaving the loop drops
// nothing: a later one goes on from there.
func (p *Process) Events(ctx context.Context) iter.Seq2[Event, error] {
	return untilEOF(func() (Event, error) { return p.Next(ctx) })
}

// output holds what has arrived and is unread. A gap waits in both lanes, since it may hide bytes of either.
type output struct {
	lanes [2]lane
	// The output before screenCursor has been replaced by a terminal's screen.
	screenCursor int64
	// ending is what readers get after the last event.
	ending           error
	arrived, drained notifier
}

type lane struct {
	events  []Event
	weight  int
	dropped bool
	arrived notifier
}

func (o *output) weight() int { return o.lanes[0].weight + o.lanes[1].weight }

func (o *output) wake() {
	o.arrived.notify()
	o.lanes[0].arrived.notify()
	o.lanes[1].arrived.notify()
}

func (o *output) push(event Event) {
	event, remains := event.after(o.screenCursor)
	if !remains {
		return
	}
	if event.Stream != StreamStderr {
		o.lanes[0].push(event)
	}
	if event.Stream != StreamStdout {
		o.lanes[1].push(event)
	}
	o.arrived.notify()
}

func (l *lane) push(event Event) {
	if l.dropped {
		bulk.Recycle(event.buffer)
		return
	}
	l.arrived.notify()
	l.weight += len(event.Data)
	if len(l.events) > 0 {
		last := &l.events[len(l.events)-1]
		adjoins := last.Stream == event.Stream && event.Stream != StreamGap && last.Cursor+int64(len(event.Data)) == event.Cursor
		if adjoins && len(last.Data)+len(event.Data) <= maxJoinedBytes {
			last.Data, last.Cursor = append(last.Data, event.Data...), event.Cursor
			return
		}
	}
	l.events = append(l.events, event)
	l.weight += eventBytes
}

func (l *lane) shift() Event {
	event := l.events[0]
	l.events[0] = Event{}
	l.events = l.events[1:]
	l.weight -= len(event.Data) + eventBytes
	return event
}

func (p *Process) drop(l *lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.events, l.weight, l.dropped = nil, 0, true
	p.output.wake()
	p.regulate()
	if p.ownerKey == "" && p.output.lanes[0].dropped && p.output.lanes[1].dropped {
		p.stopFeed(nil)
	}
}

// The next four methods need p.mu to be held.

func (p *Process) awaitOutput(ctx context.Context, arrived *notifier) error {
	if p.output.ending != nil {
		return p.output.ending
	}
	if p.feed == nil && p.record != nil {
		p.startFeed(&feed{retries: p.vm.channel.newRetries()})
	}
	return arrived.wait(ctx, &p.mu)
}

func (p *Process) endOutput(ending error) {
	p.output.ending = cmp.Or(p.output.ending, ending)
	p.output.wake()
}

// regulate follows every change in what is unread.
func (p *Process) regulate() {
	o := &p.output
	if o.weight() <= p.maxUnread() {
		o.drained.notify()
	}
	if !p.manualAck && p.failure == nil && max(o.lanes[0].weight, o.lanes[1].weight) < fullBytes {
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
