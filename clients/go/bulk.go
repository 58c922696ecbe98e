package guestwire

// Bulk output goes into buffers that are used again. New ones would keep the garbage collector running.

import (
	"math/bits"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	minBulkBytes = 32<<10 + 1
	maxBulkBytes = 1 << 20
)

// spareBuffers[n] holds buffers of 1<<n bytes.
var spareBuffers [21]sync.Pool

func bulkCopy(data []byte) []byte {
	class := bits.Len(uint(len(data) - 1))
	if spare, ok := spareBuffers[class].Get().(*[]byte); ok {
		return append((*spare)[:0], data...)
	}
	return append(make([]byte, 0, 1<<class), data...)
}

// recycle takes a buffer that nothing refers to any more.
func recycle(buffer []byte) {
	if size := cap(buffer); size >= minBulkBytes && size <= maxBulkBytes && bits.OnesCount(uint(size)) == 1 {
		spareBuffers[bits.Len(uint(size-1))].Put(new(buffer))
	}
}

// decodeBulkOutput reads an event that is a large Output with its fields in order, and reports whether it was one.
func decodeBulkOutput(data []byte, into *pb.Event) bool {
	ok := len(data) >= minBulkBytes
	varint := func() uint64 {
		value, size := protowire.ConsumeVarint(data)
		data, ok = data[max(size, 0):], ok && size > 0
		return value
	}
	// For bytes, the value is their length.
	field := func(number protowire.Number, kind protowire.Type) uint64 {
		ok = varint() == protowire.EncodeTag(number, kind) && ok
		value := varint()
		ok = ok && (kind != protowire.BytesType || value == uint64(len(data)))
		return value
	}
	field(2, protowire.BytesType)
	stream, cursor := field(1, protowire.VarintType), field(2, protowire.VarintType)
	if size := field(3, protowire.BytesType); !ok || size < minBulkBytes || size > maxBulkBytes {
		return false
	}
	into.Kind = &pb.Event_Output{Output: &pb.Output{Stream: pb.OutputStream(stream), Cursor: cursor, Data: bulkCopy(data)}}
	return true
}
