package launcher

import (
	"bytes"
	"strings"
	"sync"
	"unicode"
)

const (
	maxLineBytes    = 8192
	keptOutputBytes = 4096
	blank           = " \t\r\n"
)

// Output consumes everything that a launcher prints, and keeps the first line and the last few KiB.
type Output struct {
	// FirstLine receives the first non-blank line of stdout. A line that is too long to be a target is cut short.
	FirstLine chan string

	mu             sync.Mutex
	hasLine        bool
	unfinishedLine []byte
	last           []byte
}

func (o *Output) takeStdout(data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.hasLine {
		o.keep(data)
		return
	}
	text := bytes.TrimLeft(bytes.TrimPrefix(append(o.unfinishedLine, data...), []byte("\ufeff")), blank)
	line, rest, whole := bytes.Cut(text, []byte("\n"))
	if !whole && len(line) <= maxLineBytes {
		o.unfinishedLine = line
		return
	}
	o.hasLine, o.unfinishedLine = true, nil
	o.FirstLine <- strings.TrimRight(string(line[:min(len(line), maxLineBytes)]), blank)
	o.keep(rest)
}

func (o *Output) takeStderr(data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.keep(data)
}

func (o *Output) keep(data []byte) {
	all := append(o.last, data...)
	o.last = append(all[:0], all[max(len(all)-keptOutputBytes, 0):]...)
}

// outputTail returns the last output without its control characters, which a terminal would act on.
func (o *Output) outputTail() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, string(o.last)+string(o.unfinishedLine))
}

type writerFunc func([]byte)

func (write writerFunc) Write(data []byte) (int, error) {
	write(data)
	return len(data), nil
}
