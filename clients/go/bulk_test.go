package guestwire

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// Every message that decodeInPlace accepts must decode exactly as it does with the protobuf library.
func FuzzDecodeInPlace(f *testing.F) {
	payload := bytes.Repeat([]byte("bulk"), 10_000)
	samples := []proto.Message{
		&pb.Event{Kind: &pb.Event_Output{Output: &pb.Output{Stream: 2, Cursor: 1 << 40, Data: payload}}},
		&pb.ReadResponse{Data: payload, File: &pb.FileInfo{Name: "a"}, Checkpoint: "b"},
		&pb.DialResponse{Data: payload, Eof: true},
	}
	for _, sample := range samples {
		whole, _ := proto.Marshal(sample)
		if !decodeInPlace(whole, sample.ProtoReflect().New().Interface()) {
			f.Fatalf("it does not take an ordinary %T", sample)
		}
		head, tail, _ := bytes.Cut(whole, payload)
		for _, more := range [][]byte{nil, {0x2a, 0}, {0x0a, 1, 'x'}, {0x12, 2, 0x08, 1}, {0x0a}} {
			f.Add(head, slices.Concat(tail, more))
			f.Add(slices.Concat(more, head), tail)
		}
		for index := range head {
			for _, flip := range []byte{1, 8, 0x80} {
				spoilt := slices.Clone(head)
				spoilt[index] ^= flip
				f.Add(spoilt, tail)
			}
		}
	}
	f.Fuzz(func(t *testing.T, head, tail []byte) {
		for _, sample := range samples {
			data, got, want := slices.Concat(head, payload, tail), sample.ProtoReflect().New().Interface(), sample.ProtoReflect().New().Interface()
			if decodeInPlace(data, got) && (decode(data, want) != nil || !proto.Equal(got, want)) {
				t.Errorf("it misread %x, the payload and %x as a %T", head, tail, got)
			}
		}
	})
}

func TestALittleDataKeepsNoLargeBufferAlive(t *testing.T) {
	padded, _ := proto.Marshal(&pb.ReadResponse{Data: []byte("x"), Version: string(make([]byte, 1<<20))})
	if decodeInPlace(padded, new(pb.ReadResponse)) {
		t.Error("it left one byte in a buffer of a MiB")
	}
}
