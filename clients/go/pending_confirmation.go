package guestwire

// A pendingConfirmation tracks when an owner may send Confirm for an execution, after which the backend may drop its
// record and output.
//
// That is when the stream has ended and the last acknowledgement has been sent. Under manual acknowledgement, the
// application must also have acknowledged all of the output, and have asked for the exit or the result.
type pendingConfirmation struct {
	// end is the record that the stream ended with.
	end         *Record
	resultGiven bool
	// settled says that the ending was confirmed, or is no longer this handle's to confirm.
	settled bool
}

// These methods need p.mu to be held.

// noteFinal lists a finished execution for Dispose to free, in case it has not been confirmed by then.
func (p *Process) noteFinal(record *Record) {
	if !p.confirmation.settled && p.ownerKey != "" {
		p.vm.held.add(p.ackRequest(), record)
	}
}

func (p *Process) noteResultGiven() {
	p.confirmation.resultGiven = true
	p.confirmIfReceived()
}

// noteOwnershipLost leaves the output and the ending to the next owner.
func (p *Process) noteOwnershipLost() {
	if !p.confirmation.settled && p.ownerKey != "" {
		p.vm.held.remove(p.ID)
	}
	p.confirmation.settled = true
}

// confirmIfReceived does nothing while an acknowledgement is being sent. sendAcks calls it again afterwards.
func (p *Process) confirmIfReceived() {
	r := &p.confirmation
	if r.settled || r.end == nil || p.ownerKey == "" || p.acks.sending {
		return
	}
	if p.manualAck && (!r.resultGiven || max(p.acks.cursor, r.end.Acknowledged) < r.end.OutputBytes) {
		return
	}
	r.settled = true
	if !p.acks.lastLost {
		p.vm.held.remove(p.ID)
	}
	p.vm.channel.confirmations.add(p.ID, 0)
}
