package bulk

import (
	"cmp"
	"io"
)

// Most of the backend's cost is per message, and pieces larger than this save little more.
const maxCopyBytes = 256 << 10

// Copy is like [io.Copy], but its buffer grows whenever a read fills it. So a fast source is written in large pieces,
// and an idle one holds little memory.
func Copy(to io.Writer, from io.Reader) (total int64, err error) {
	buffer := Buffer(MinBytes)[:MinBytes]
	defer func() { Recycle(buffer) }()
	for {
		n, readError := from.Read(buffer)
		if n > 0 {
			written, err := to.Write(buffer[:n])
			if total += int64(written); err != nil || written < n {
				return total, cmp.Or(err, io.ErrShortWrite)
			}
		}
		switch {
		case readError == io.EOF:
			return total, nil
		case readError != nil:
			return total, readError
		case n == len(buffer) && n < maxCopyBytes:
			Recycle(buffer)
			buffer = Buffer(2 * n)[:2*n]
		}
	}
}
