package guestwire

import (
	"cmp"
	"context"
	"io"

	"guestwire.example/guestwire/internal/bulk"
)

// An outputReader reads one of a process's two streams.
type outputReader struct {
	process *Process
	queue   *outputQueue
}

func (r outputReader) Read(into []byte) (n int, err error) {
	if len(into) == 0 {
		return 0, nil
	}
	err = r.withData(func(first *Event) {
		if n = copy(into, first.Data); n == len(first.Data) {
			bulk.Recycle(r.queue.shift().buffer)
		} else {
			first.Data = first.Data[n:]
			r.queue.heldBytes -= n
		}
	})
	return n, err
}

// WriteTo lets io.Copy do without a buffer of its own.
func (r outputReader) WriteTo(writer io.Writer) (total int64, err error) {
	for {
		var event Event
		if err := r.withData(func(*Event) { event = r.queue.shift() }); err == io.EOF {
			return total, nil
		} else if err != nil {
			return total, err
		}
		n, err := writer.Write(event.Data)
		if total += int64(n); err != nil || n < len(event.Data) {
			return total, cmp.Or(err, io.ErrShortWrite)
		}
		bulk.Recycle(event.buffer)
	}
}

func (r outputReader) Close() error {
	r.process.drop(r.queue)
	return nil
}

// withData waits until the queue begins with an event that has bytes, and calls take with it under the process's lock.
func (r outputReader) withData(take func(first *Event)) error {
	p, q := r.process, r.queue
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.updateFlowControl()
	for {
		var err error
		switch {
		case q.dropped:
			return io.ErrClosedPipe
		case len(q.events) == 0:
			err = p.awaitOutput(context.Background(), &q.arrived)
		case q.events[0].Stream == StreamGap:
			err = r.passGap(q.shift())
		default:
			take(&q.events[0])
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (r outputReader) passGap(gap Event) error {
	p := r.process
	p.updateFlowControl()
	if p.onGap != nil {
		p.mu.Unlock()
		defer p.mu.Lock()
		if !gap.told.Swap(true) {
			p.onGap(gap)
		}
	} else if gap.SizeUnknown {
		return newError(ErrInterrupted, "the agent ended while %s was running, and an unknown amount of its output is lost",
			p.ID).about(p.ID, StartedYes)
	} else if !p.fromHistory || gap.Cursor != gap.MissingBytes {
		return newError(ErrExpired, "%d bytes of the output of %s, before cursor %d, are no longer kept: "+
			"read on, set OnGap, or raise RetainBytes", gap.MissingBytes, p.ID, gap.Cursor).about(p.ID, StartedYes)
	}
	return nil
}
