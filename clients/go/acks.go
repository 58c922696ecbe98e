package guestwire

import (
	"errors"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	// Short of memory the window may be far smaller than the backend's limit says, so no batch waits for long.
	ackDelay         = 4 * time.Millisecond
	maxAckBatchBytes = 512 << 10
	// Once the stream is over, an acknowledgement only frees memory that abandonment would free later.
	lastAckLimit = 3 * time.Second
)

// acks holds an owner's acknowledgements, which are cumulative and go in batches.
type acks struct {
	// cursor is all that the client is ready to acknowledge.
	cursor, sent           int64
	delayed, sending, last bool
	// lastLost says that the newest one may not have arrived.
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

// resendAcks takes the backend's word for what it has got, and sends the rest again.
func (p *Process) resendAcks(acknowledged int64) {
	p.acks.sent = acknowledged
	p.flushAcks()
}

// finishAcks follows the stream's end: what that carried last may be lost, and whatever follows goes at once.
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

// sendAcks reports no failure, since the stream meets the same one.
func (p *Process) sendAcks() {
	ch := p.vm.channel
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.acksDue() {
		uplink, request, limit := p.uplink, p.ackRequest(), ch.reconnect
		if p.acks.sent = p.acks.cursor; p.acks.last {
			limit = lastAckLimit
		}
		p.mu.Unlock()
		var err error
		if uplink != nil {
			uplink.send(&pb.AttachRequest{Kind: &pb.AttachRequest_Ack{Ack: &pb.AckRequest{Cursor: request.Cursor}}})
		} else {
			_, err = call(ch.life, ch, ch.process.Ack, request, callOptions{retries: ch.retriesWithin(limit)})
		}
		p.mu.Lock()
		p.acks.lastLost = errors.Is(err, ErrUnavailable)
	}
	p.acks.sending = false
	p.confirmIfReceived()
}
