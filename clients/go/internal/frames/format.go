// Package frames is the client side of guestwire's framing, which proto/guestwire/v1/frames.proto specifies.
//
// One connection carries many numbered calls. A call begins with OPEN, carries length-prefixed messages in DATA frames,
// and finishes with END or RESET. Each direction of a call has its own flow control: the sender may send only as many
// bytes as the receiver has granted with CREDIT.
//
// Two goroutines do all the I/O. The reader sorts incoming frames into each call's queue of messages. It never waits
// for a call or for the writer, so a PING is always answered. The writer sends everything that is queued in one write.
// A caller never touches the socket itself, so its context can end any of its waits.
package frames

import (
	"encoding/binary"
	"errors"
	"fmt"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	// HTTP2Preface is what every HTTP/2 client sends first.
	HTTP2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	// Offer is the client's first bytes: a valid start of HTTP/2, with a setting that asks to use frames instead.
	Offer = HTTP2Preface + "\x00\x00\x06\x04\x00\x00\x00\x00\x00\xf6\x77\x00\x00\x00\x01"
	// HeaderBytes is the size of a frame's header, which has the same layout in HTTP/2.
	HeaderBytes = 9

	maxPayloadBytes = 256 << 10
	maxOpenBytes    = 16 << 10
	// Each message is prefixed by a zero byte and its 32-bit length.
	prefixBytes = 5
)

// ErrReset says that the backend aborted a call. The call may still have taken effect.
var ErrReset = errors.New("the backend reset the call")

// An AnswerError says that a call's answer breaks the rules. The connection and its other calls are unharmed.
type AnswerError string

func (e AnswerError) Error() string { return string(e) }

// A Header begins every frame.
type Header struct {
	Length      int
	Type, Flags byte
	Call        uint32
}

// ParseHeader reads the first HeaderBytes of data.
func ParseHeader(data []byte) Header {
	return Header{int(binary.BigEndian.Uint32(data) >> 8), data[3], data[4], binary.BigEndian.Uint32(data[5:])}
}

// IsGreeting reports whether this header, as the backend's first, means that the backend has agreed to speak frames.
func (h Header) IsGreeting() bool { return pb.FrameType(h.Type) == pb.FrameType_FRAME_TYPE_GREETING }

func appendFrame(to []byte, kind pb.FrameType, call uint32, payload []byte) []byte {
	to = binary.BigEndian.AppendUint32(to, uint32(len(payload))<<8|uint32(kind))
	to = binary.BigEndian.AppendUint32(append(to, 0), call)
	return append(to, payload...)
}

func brokenRule(format string, args ...any) error {
	return fmt.Errorf("the backend broke the rules of frames: "+format, args...)
}
