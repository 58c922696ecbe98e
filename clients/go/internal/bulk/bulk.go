// Package bulk keeps the buffers of large messages for another use. New ones would keep the garbage collector running.
package bulk

import (
	"math/bits"
	"sync"
)

const (
	// MinBytes is the least that is worth a kept buffer.
	MinBytes = 32 << 10
	// MaxBytes is the most that a kept buffer holds.
	MaxBytes = 1<<20 + SlackBytes
	// SlackBytes is the room for what comes with a message's data, whose own size is usually a power of two.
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

// Recycle takes any buffer that nothing refers to any more.
func Recycle(buffer []byte) {
	if size := cap(buffer); size >= MinBytes && size <= MaxBytes && size == 1<<classOf(size)+SlackBytes {
		spare[classOf(size)].Put(new(buffer[:0]))
	}
}

func classOf(size int) int { return bits.Len(uint(size - SlackBytes - 1)) }
