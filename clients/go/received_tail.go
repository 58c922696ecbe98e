package guestwire

import (
	"hash/fnv"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const maxTailBytes = 4096

// A receivedTail holds the last bytes of output that have arrived. A new stream sends their hash. A backend that was
// restored from a snapshot may have other bytes at that place in its log, and then refuses the stream.
type receivedTail []byte

func (t *receivedTail) add(event Event) {
	if event.Stream == StreamGap {
		*t = (*t)[:0]
		return
	}
	last := event.Data[max(len(event.Data)-maxTailBytes, 0):]
	kept := copy(*t, (*t)[max(len(*t)+len(last)-maxTailBytes, 0):])
	*t = append((*t)[:kept], last...)
}

func (t receivedTail) summary() *pb.ReceivedTail {
	if len(t) == 0 {
		return nil
	}
	hash := fnv.New32a()
	hash.Write(t)
	return &pb.ReceivedTail{Bytes: uint32(len(t)), Fnv1A: hash.Sum32()}
}
