package guestwire

import (
	"hash"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"time"
)

// Some file systems keep times this coarsely, so a change this soon after another may leave no trace.
const clockTick = 50 * time.Millisecond

// A hostSource reads a regular file on the host. If that changes meanwhile, it gives one whole content or fails with
// ErrInterrupted.
type hostSource struct {
	file     *os.File
	before   fs.FileInfo
	openedAt time.Time
	content  io.Reader
	checksum hash.Hash32
	length   int64
}

func newHostSource(file *os.File) (*hostSource, error) {
	before, err := file.Stat()
	if err != nil {
		return nil, err
	}
	source := &hostSource{file: file, before: before, openedAt: time.Now(), content: file, checksum: crc32.NewIEEE()}
	// What is appended from here on is left out, or a busy writer could keep the copy going for ever. A file in /proc
	// has no size to go by.
	if before.Size() > 0 {
		source.content = io.LimitReader(file, before.Size())
	}
	return source, nil
}

func (s *hostSource) Read(into []byte) (int, error) {
	n, err := s.content.Read(into)
	s.checksum.Write(into[:n])
	s.length += int64(n)
	if err == io.EOF {
		if failure := s.requireUnchanged(); failure != nil {
			return n, failure
		}
	}
	return n, err
}

// requireUnchanged reads a file that may have changed a second time, since times cannot tell an append from a rewrite.
// If both reads agree, the file held those bytes between them.
func (s *hostSource) requireUnchanged() error {
	after, err := s.file.Stat()
	if err != nil {
		return err
	}
	// The kernel's own files differ at every read, and have no blocks.
	settled := s.openedAt.Sub(changeTime(s.before)).Abs() > clockTick || allocatedBytes(after) == 0
	if settled && after.Size() == s.before.Size() && changeTime(after).Equal(changeTime(s.before)) {
		return nil
	}
	again := crc32.NewIEEE()
	if _, err := io.Copy(again, io.NewSectionReader(s.file, 0, s.length)); err != nil {
		return err
	}
	if min(after.Size(), s.length) >= s.before.Size() && again.Sum32() == s.checksum.Sum32() {
		return nil
	}
	changed := newError(ErrInterrupted, "on the host: %q changed while it was read: copy it again", s.file.Name())
	changed.Path = s.file.Name()
	return changed
}
