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

// Output takes all that a launcher prints, and keeps its first line and its last words.
type Output struct {
	// FirstLine gets the first line on stdout that is not blank, or the beginning of one that is too long for a target.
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

// lastWords leaves out what a terminal would act on.
func (o *Output) lastWords() string {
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
