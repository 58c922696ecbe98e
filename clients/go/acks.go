package guestwire

import (
	"errors"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	// Acknowledgements are batched, but only for a moment. A backend that is short of memory may use a far smaller
	// window than its limit says, and the program would then block until the batch left.
	ackDelay         = 4 * time.Millisecond
	maxAckBatchBytes = 512 << 10
	// After the stream has ended, an acknowledgement only frees memory that the backend would later free by itself. So
	// it is not worth a long wait for a lost connection.
	lastAckLimit = 3 * time.Second
)

// acks holds an owner's acknowledgements, which are cumulative and go in batches.
type acks struct {
	// The client is ready to acknowledge the log up to cursor, and has sent the acknowledgements up to sent.
	cursor, sent int64
	// delayed says that a batch timer is running, and sending that sendAcks is. last says that the stream is over.
	delayed, sending, last bool
	// lastLost says that the newest acknowledgement may not have arrived.
	lastLost bool
}

// Ack tells the guest, under ManualAck, that the log up to an event's cursor is safe with the caller. It does not wait:
// the acknowledgement is sent soon, and again after a lost connection.
func (p *Process) Ack(cursor int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := max(p.received, p.output.screenCursor); cursor < 0 || cursor > last {
		return invalid("cursor", "is %d: give an event's cursor, from 0 to %d", cursor, last)
	}
	p.advanceAcks(cursor)
	p.confirmIfReceived()
	return nil
}

// The methods from here on need p.mu to be held, but for sendAcks.

func (p *Process) advanceAcks(cursor int64) {
	a := &p.acks
	if cursor <= a.cursor || p.ownerKey == "" {
		return
	}
	if a.cursor = cursor; a.last || cursor-a.sent >= int64(min(p.vm.channel.windowBytes()/4, maxAckBatchBytes)) {
		p.flushAcks()
	} else if !a.delayed {
		a.delayed = true
		time.AfterFunc(ackDelay, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			a.delayed = false
			p.flushAcks()
		})
	}
}

// resendAcks takes from a record how far the backend has got the acknowledgements, and sends any later one again.
func (p *Process) resendAcks(acknowledged int64) {
	p.acks.sent = acknowledged
	p.flushAcks()
}

// finishAcks is called when the stream is over, and its last acknowledgements may be lost. It sends them again, and
// stops batching.
func (p *Process) finishAcks(acknowledged int64) {
	p.acks.last = true
	p.resendAcks(acknowledged)
}

func (p *Process) acksDue() bool {
	return p.acks.cursor > p.acks.sent && !p.redialling && p.ownerKey != ""
}

func (p *Process) flushAcks() {
	if p.acksDue() && !p.acks.sending {
		p.acks.sending = true
		p.vm.channel.linger(p.sendAcks)
	}
}

func (p *Process) ackRequest() *pb.AckRequest {
	return &pb.AckRequest{Id: p.ID, InstanceId: p.instanceID, OwnerKey: p.ownerKey, OwnerEpoch: p.ownerEpoch, Cursor: uint64(p.acks.cursor)}
}

// sendAcks reports no failure, because the stream fails for the same reason and reports that.
func (p *Process) sendAcks() {
	ch := p.vm.channel
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.acksDue() {
		attachCall, request, limit := p.attachCall, p.ackRequest(), ch.reconnect
		if p.acks.sent = p.acks.cursor; p.acks.last {
			limit = lastAckLimit
		}
		p.mu.Unlock()
		var err error
		if attachCall != nil {
			attachCall.send(&pb.AttachRequest{Kind: &pb.AttachRequest_Ack{Ack: &pb.AckRequest{Cursor: request.Cursor}}})
		} else {
			_, err = call(ch.life, ch, ch.process.Ack, request, callOptions{retries: ch.retriesWithin(limit)})
		}
		p.mu.Lock()
		p.acks.lastLost = errors.Is(err, ErrUnavailable)
	}
	p.acks.sending = false
	p.confirmIfReceived()
}
