package guestwire

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// Whatever the short way takes, it must read as protobuf does.
func FuzzBulkOutput(f *testing.F) {
	payload := bytes.Repeat([]byte("bulk"), 10_000)
	whole, _ := proto.Marshal(&pb.Event{Kind: &pb.Event_Output{Output: &pb.Output{Stream: 2, Cursor: 1 << 40, Data: payload}}})
	if !decodeBulkOutput(whole, new(pb.Event)) {
		f.Fatal("it does not take an ordinary event")
	}
	head := whole[:len(whole)-len(payload)]
	f.Add(head, []byte{})
	f.Add(head, []byte{0x2a, 0})
	for index := range head {
		for _, flip := range []byte{1, 8, 0x80} {
			spoilt := slices.Clone(head)
			spoilt[index] ^= flip
			f.Add(spoilt, []byte{})
		}
	}
	f.Fuzz(func(t *testing.T, head, tail []byte) {
		data, got, want := slices.Concat(head, payload, tail), new(pb.Event), new(pb.Event)
		if decodeBulkOutput(data, got) && (proto.Unmarshal(data, want) != nil || !proto.Equal(got, want)) {
			t.Errorf("it misread %x", head)
		}
	})
}
