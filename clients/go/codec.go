package guestwire

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/bulk"
)

// Two bytes on the wire can decode into a struct of hundreds, so a message's size alone does not bound its memory.
const (
	maxDecodedBytes = 128 << 20
	structBytes     = 512
	fieldBytes      = 32
	// A message up to this size cannot exceed maxDecodedBytes, so it needs no check.
	harmlessBytes = 2 * maxDecodedBytes / (structBytes + fieldBytes)
)

// codec is a binary protobuf codec for an untrusted peer. It bounds the memory of decoding, and returns typed errors.
type codec struct{}

func (codec) Name() string { return "proto" }

func (c codec) Marshal(message any) ([]byte, error) { return c.MarshalAppend(nil, message) }

// MarshalAppend lets Connect reuse its buffers.
func (codec) MarshalAppend(buffer []byte, message any) ([]byte, error) {
	data, err := proto.MarshalOptions{}.MarshalAppend(buffer, message.(proto.Message))
	if err != nil {
		return nil, newError(ErrInvalidArgument, "only arguments, paths and data may hold bytes that are not UTF-8 (%v)", err)
	}
	return data, nil
}

func (codec) Unmarshal(data []byte, into any) error {
	// Connect reuses data, so the output is copied to a pooled buffer, which its reader recycles.
	if event, ok := into.(*pb.Event); ok && decodeInPlace(data, event) {
		output := event.GetOutput()
		output.Data = append(bulk.Buffer(len(output.Data)), output.Data...)
		return nil
	}
	return decode(data, into.(proto.Message))
}

func decode(data []byte, message proto.Message) error {
	if len(data) > harmlessBytes && decodedBytes(data, message.ProtoReflect().Descriptor()) > maxDecodedBytes {
		return brokenReply("a message has too many fields")
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, message); err != nil {
		return brokenReply("its answer cannot be read (%v)", err)
	}
	return nil
}

// decodedBytes estimates how much memory decoding allocates on top of the data itself. Its recursion is bounded,
// because no message of the schema contains its own type.
func decodedBytes(data []byte, message protoreflect.MessageDescriptor) (total int64) {
	for len(data) > 0 && total <= maxDecodedBytes {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		total += fieldBytes
		if field := message.Fields().ByNumber(number); field != nil && field.Message() != nil && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tagSize:])
			total += structBytes + decodedBytes(inner, field.Message())
		}
		data = data[size:]
	}
	return total
}
