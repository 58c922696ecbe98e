package guestwire

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/bulk"
)

// The protobuf numbers of the fields that carry bulk data.
const (
	eventOutputField = 2
	outputDataField  = 3
	readDataField    = 1
	dialDataField    = 1
)

// decodeInPlace decodes a message that is almost entirely output, file content or tunnel data. The decoded message
// points into data for those bytes, which the generated code would copy. It returns false for any other message.
func decodeInPlace(data []byte, into proto.Message) (ok bool) {
	switch into := into.(type) {
	case *pb.ReadResponse:
		into.Data, ok = decodeAround(data, readDataField, into)
	case *pb.DialResponse:
		into.Data, ok = decodeAround(data, dialDataField, into)
	case *pb.Event:
		if inner, others := cutLargeField(data, eventOutputField); inner != nil && len(others) == 0 {
			output := new(pb.Output)
			output.Data, ok = decodeAround(inner, outputDataField, output)
			into.Kind = &pb.Event_Output{Output: output}
		}
	}
	return ok
}

// decodeAround decodes every field except one large field, and returns that field's bytes without copying them.
func decodeAround(data []byte, number protowire.Number, into proto.Message) (value []byte, ok bool) {
	value, others := cutLargeField(data, number)
	return value, value != nil && decode(others, into) == nil
}

// cutLargeField splits a message into the value of one field and all the other fields. It returns nil unless the field
// occurs once and makes up nearly the whole message, so that a small value cannot keep a large buffer alive.
func cutLargeField(data []byte, wanted protowire.Number) (value, others []byte) {
	if len(data) < bulk.MinBytes {
		return nil, nil
	}
	for at := 0; at < len(data); {
		number, kind, size := protowire.ConsumeField(data[at:])
		if size < 0 {
			return nil, nil
		}
		if number == wanted {
			if kind != protowire.BytesType || len(data)-size > bulk.SlackBytes {
				return nil, nil
			}
			_, _, tagSize := protowire.ConsumeTag(data[at:])
			value, _ = protowire.ConsumeBytes(data[at+tagSize:])
			others = slices.Concat(data[:at], data[at+size:])
		}
		at += size
	}
	return value, others
}
