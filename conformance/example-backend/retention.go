// This file drops the oldest finished records, but not one that somebody may still need.
// Rules: 4.7, 14.3, 14.10.

package main

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
)

// finished has the executions with a final status, in the order in which they got it.
var finished []*execution

// keepFinished adds a record, and drops the oldest ones beyond max_finished. If an old record must be kept, the list
// stays over the limit: no newer record is dropped instead, unless memory is short.
func keepFinished(newest *execution) {
	excess, held := len(finished)+1-int(limits.MaxFinished), newest.heldBytes()
	for _, e := range finished {
		held += e.heldBytes()
	}
	finished = slices.DeleteFunc(finished, func(e *execution) bool {
		old := excess > 0
		excess--
		shortOfMemory := held > limits.MemoryBudgetBytes/2 // The other half is for active executions, calls and ids.
		if e.pinned() || !shortOfMemory && (!old || e.endingOwed()) {
			return false
		}
		held -= e.heldBytes()
		e.expire()
		return true
	})
	finished = append(finished, newest)
}

// expire drops an execution's record, and remembers only that its id was used. A generated id is forgotten after
// id_memory_ms.
func (e *execution) expire() {
	id := e.record.Id
	delete(executions, id)
	expired[id] = e.started()
	if e.generatedID {
		time.AfterFunc(milliseconds(limits.IdMemoryMs), locked(func() { delete(expired, id) }))
	}
}

// pinned says whether a record has survivors or undelivered output, and so may never be dropped.
func (e *execution) pinned() bool {
	return e.record.HasSurvivors || e.log.unacknowledged() > 0 && !e.owner.abandoned()
}

func countPinned() (count int) {
	for _, e := range finished {
		if e.pinned() {
			count++
		}
	}
	return count
}

// heldBytes estimates the memory that a finished execution takes.
func (e *execution) heldBytes() uint64 {
	size := 16*kib + proto.Size(e.record) + 2*(cap(e.log.own.data)+cap(e.log.later.data))
	if e.result != nil {
		size += proto.Size(e.result.answer)
	}
	return uint64(size)
}

// receipt tells whether the caller has received an ending. A successful write proves nothing, because the connection
// may already be dead. Go's server cannot send a ping on demand, so the proof is a later call on the same connection.
type receipt struct {
	calls       *atomic.Uint64
	callsAtSend uint64
}

func (e *execution) endingSent(ctx context.Context) {
	calls := callsOnConnection(ctx)
	e.owner.ending = receipt{calls, calls.Load()}
}

func (e *execution) endingOwed() bool {
	ending := e.owner.ending
	arrived := ending.calls != nil && ending.calls.Load() > ending.callsAtSend
	return !arrived && !(e.owner.abandoned() && e.owner.goneFor(milliseconds(limits.IdMemoryMs)))
}

type callCounterKey struct{}

func withCallCounter(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, callCounterKey{}, new(atomic.Uint64))
}

func callsOnConnection(ctx context.Context) *atomic.Uint64 {
	return ctx.Value(callCounterKey{}).(*atomic.Uint64)
}
