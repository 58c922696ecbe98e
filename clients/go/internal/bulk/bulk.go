// Package bulk pools the buffers of large messages. Allocating each one would keep the garbage collector busy.
package bulk

import (
	"math/bits"
	"sync"
)

const (
	// MinBytes is the smallest size that is worth pooling.
	MinBytes = 32 << 10
	// MaxBytes is the capacity of the largest pooled buffer.
	MaxBytes = 1<<20 + SlackBytes
	// SlackBytes is extra capacity for a message's other fields, since the size of its data is usually a power of two.
	SlackBytes = 8 << 10
)

// spare[n] holds buffers of 1<<n + SlackBytes bytes.
var spare [21]sync.Pool

// Buffer returns an empty buffer with room for at least size bytes.
func Buffer(size int) []byte {
	if size < MinBytes || size > MaxBytes {
		return make([]byte, 0, size)
	}
	class := classOf(size)
	if buffer, ok := spare[class].Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 0, 1<<class+SlackBytes)
}

// Recycle returns a buffer to its pool, and ignores one that fits no pool. Nothing may refer to the buffer afterwards.
func Recycle(buffer []byte) {
	if size := cap(buffer); size >= MinBytes && size <= MaxBytes && size == 1<<classOf(size)+SlackBytes {
		spare[classOf(size)].Put(new(buffer[:0]))
	}
}

func classOf(size int) int { return bits.Len(uint(size - SlackBytes - 1)) }
