package guestwire

import (
	"hash/fnv"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const maxTailBytes = 4096

// A tail holds the last bytes that a stream has brought. A backend that has gone back to a snapshot may have others in
// their place.
type tail []byte

func (t *tail) add(event Event) {
	if event.Stream == StreamGap {
		*t = (*t)[:0]
		return
	}
	last := event.Data[max(len(event.Data)-maxTailBytes, 0):]
	kept := copy(*t, (*t)[max(len(*t)+len(last)-maxTailBytes, 0):])
	*t = append((*t)[:kept], last...)
}

func (t tail) summary() *pb.ReceivedTail {
	if len(t) == 0 {
		return nil
	}
	hash := fnv.New32a()
	hash.Write(t)
	return &pb.ReceivedTail{Bytes: uint32(len(t)), Fnv1A: hash.Sum32()}
}
