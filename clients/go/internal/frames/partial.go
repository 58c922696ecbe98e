package frames

// InsideMessage reports whether a message of the answer has begun to arrive, and is not whole.
func (call *Call) InsideMessage() bool {
	call.conn.mu.Lock()
	defer call.conn.mu.Unlock()
	return call.answer.prefixLength > 0
}
