package guestwire

// A receipt tracks whether an owner has really received an execution. That is so at the end of the stream. A caller
// that acknowledges by hand must also have acknowledged all of the output, and have been given the result.
type receipt struct {
	// end is the record that the stream ended with.
	end         *Record
	resultGiven bool
	// settled says that the ending was confirmed, or is no longer this handle's to confirm.
	settled bool
}

// These methods need p.mu to be held.

// noteFinal has Dispose free a finished execution, should its owner not receive it before then.
func (p *Process) noteFinal(record *Record) {
	if !p.receipt.settled && p.ownerKey != "" {
		p.vm.held.add(p.ackRequest(), record)
	}
}

func (p *Process) noteResultGiven() {
	p.receipt.resultGiven = true
	p.confirmIfReceived()
}

// noteOwnershipLost leaves the output and the ending to the next owner.
func (p *Process) noteOwnershipLost() {
	if !p.receipt.settled && p.ownerKey != "" {
		p.vm.held.remove(p.ID)
	}
	p.receipt.settled = true
}

// confirmIfReceived waits for the last acknowledgement, whose sender calls it again.
func (p *Process) confirmIfReceived() {
	r := &p.receipt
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
