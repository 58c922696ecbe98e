package frames

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/bulk"
)

const (
	// The flow-control window: how far the backend may send ahead of what the caller has received.
	windowBytes = 4 << 20
	// Credit is returned to the backend in steps of at least this size, to save frames.
	creditStepBytes = windowBytes / 4
)

// A StatusError is the End of a call that the backend has failed.
type StatusError struct{ End *pb.End }

func (e StatusError) Error() string { return e.End.Message }

// An answer reassembles a call's DATA frames into messages. It buffers at most two windows of complete messages, plus
// one message of the maximum size.
type answer struct {
	maxMessageBytes int64
	// credit is how many more bytes the backend may send.
	credit int
	// whole holds the complete messages that the caller has not received yet, and wholeBytes is their size on the wire.
	whole      [][]byte
	wholeBytes int

	// The message that is arriving: first its prefix, and then its body, of which missingBytes have yet to come.
	prefix       [prefixBytes]byte
	prefixLength int
	body         []byte
	missingBytes int64
}

// space returns the buffer into which to read the next bytes, at most limit of them. Call filled after the read.
func (a *answer) space(limit int) []byte {
	if a.prefixLength < prefixBytes {
		return a.prefix[a.prefixLength:min(prefixBytes, a.prefixLength+limit)]
	}
	if len(a.body) == cap(a.body) {
		// The peer could claim a huge length without sending it, so a very large body grows only as its bytes arrive.
		a.body = slices.Grow(a.body, int(min(a.missingBytes, int64(len(a.body)))))
	}
	free := a.body[len(a.body):cap(a.body)]
	return free[:min(int64(len(free)), int64(limit), a.missingBytes)]
}

func (a *answer) filled(n int) error {
	a.credit -= n
	if a.prefixLength == prefixBytes {
		a.body, a.missingBytes = a.body[:len(a.body)+n], a.missingBytes-int64(n)
	} else if a.prefixLength += n; a.prefixLength < prefixBytes {
		return nil
	} else if err := a.beginBody(); err != nil {
		return err
	}
	if a.missingBytes == 0 {
		a.whole, a.wholeBytes = append(a.whole, a.body), a.wholeBytes+prefixBytes+len(a.body)
		a.body, a.prefixLength = nil, 0
	}
	return nil
}

func (a *answer) beginBody() error {
	if a.prefix[0] != 0 {
		return AnswerError(fmt.Sprintf("a message begins with the byte %d, and not with 0", a.prefix[0]))
	}
	if a.missingBytes = int64(binary.BigEndian.Uint32(a.prefix[1:])); a.missingBytes > a.maxMessageBytes {
		return AnswerError(fmt.Sprintf("a message is over the limit of %d bytes", a.maxMessageBytes))
	}
	a.body = bulk.Buffer(int(min(a.missingBytes, bulk.MaxBytes)))
	return nil
}

func (a *answer) shift() []byte {
	message := a.whole[0]
	a.whole[0] = nil
	a.whole, a.wholeBytes = a.whole[1:], a.wholeBytes-prefixBytes-len(message)
	return message
}

// newCredit returns how much credit to grant now, or 0. The partial message does not count against the window, since
// one message may be larger than the whole window.
func (a *answer) newCredit() int {
	more := windowBytes - a.wholeBytes - a.credit
	if more < creditStepBytes {
		return 0
	}
	a.credit += more
	return more
}

// ending reads the payload of the backend's END. It returns io.EOF for a success.
func (a *answer) ending(payload []byte) error {
	end := new(pb.End)
	switch err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(payload, end); {
	case err != nil:
		return AnswerError(fmt.Sprintf("the end of its answer cannot be read (%v)", err))
	case end.Status != 0 || end.Detail != nil:
		return StatusError{end}
	case a.prefixLength > 0:
		return AnswerError("its answer ended inside a message")
	}
	return io.EOF
}
