// Package frames is the caller's side of the framing that proto/guestwire/v1/frames.proto describes.
//
// A connection has two goroutines. The reader sorts what arrives into each call's queue of messages, and never waits for
// a call or for the writer, so that a PING is always answered. The writer sends all that has gathered in one write. A
// caller never touches the connection itself, so its context can end any wait.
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
	// Offer is a caller's first bytes: the beginning of HTTP/2, with a setting that asks for frames instead.
	Offer = HTTP2Preface + "\x00\x00\x06\x04\x00\x00\x00\x00\x00\xf6\x77\x00\x00\x00\x01"
	// HeaderBytes is the size of a frame's header, which has the same layout in HTTP/2.
	HeaderBytes = 9

	maxPayloadBytes = 256 << 10
	maxOpenBytes    = 16 << 10
	// Before each message come a zero byte and its length.
	prefixBytes = 5
)

// ErrReset says that the backend gave a call up. The call may have been carried out.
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

// IsGreeting reports whether a backend whose first frame has this header has taken the offer.
func (h Header) IsGreeting() bool { return pb.FrameType(h.Type) == pb.FrameType_FRAME_TYPE_GREETING }

func appendFrame(to []byte, kind pb.FrameType, call uint32, payload []byte) []byte {
	to = binary.BigEndian.AppendUint32(to, uint32(len(payload))<<8|uint32(kind))
	to = binary.BigEndian.AppendUint32(append(to, 0), call)
	return append(to, payload...)
}

func brokenRule(format string, args ...any) error {
	return fmt.Errorf("the backend broke the rules of frames: "+format, args...)
}
