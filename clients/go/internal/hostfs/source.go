package hostfs

import (
	"cmp"
	"errors"
	"hash"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// Many kernels take file times from a coarse clock, so a change this soon after another may not alter the time.
const clockTick = 50 * time.Millisecond

// The errors for a source file that has changed since it was listed or opened.
var (
	ErrChanged    = errors.New("the file changed while it was read")
	ErrNotRegular = errors.New("it is no longer a regular file")
)

// A Source reads a regular file. If the file changes during the read, the result is either one consistent version of
// the content or ErrChanged.
type Source struct {
	file     *os.File
	before   fs.FileInfo
	openedAt time.Time
	content  io.Reader
	checksum hash.Hash32
	length   int64
}

// OpenSource opens a regular file. It uses O_NONBLOCK, so it cannot hang if a FIFO has taken the file's place.
func OpenSource(path string) (*Source, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	source := &Source{file: file}
	if err := source.begin(); err != nil {
		file.Close()
		return nil, err
	}
	return source, nil
}

// ReadAtMost returns a file's whole content, or ErrChanged if the file has grown beyond maxBytes.
func ReadAtMost(path string, maxBytes int64) ([]byte, error) {
	source, err := OpenSource(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	content := make([]byte, maxBytes+1)
	n, err := io.ReadFull(source, content)
	if err == io.EOF || err == io.ErrUnexpectedEOF {
		return content[:n], nil
	}
	return nil, cmp.Or(err, ErrChanged)
}

// Rewind restarts the read, with the content as it is now.
func (s *Source) Rewind() error {
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return s.begin()
}

// Close closes the file, which ends a read in progress.
func (s *Source) Close() error { return s.file.Close() }

func (s *Source) begin() (err error) {
	if s.before, err = s.file.Stat(); err != nil {
		return err
	}
	if !s.before.Mode().IsRegular() {
		return &fs.PathError{Op: "read", Path: s.file.Name(), Err: ErrNotRegular}
	}
	s.openedAt, s.content, s.checksum, s.length = time.Now(), s.file, crc32.NewIEEE(), 0
	// Stop at the current size, or a busy writer could keep the copy going for ever. A file in /proc reports a size of
	// 0, so such a file is read to its end.
	if s.before.Size() > 0 {
		s.content = io.LimitReader(s.file, s.before.Size())
	}
	return nil
}

func (s *Source) Read(into []byte) (int, error) {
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

// requireUnchanged reads a file that may have changed a second time, since file times cannot tell an append from a
// rewrite. If the checksums of both reads agree, the content that was read is consistent.
func (s *Source) requireUnchanged() error {
	after, err := s.file.Stat()
	if err != nil {
		return err
	}
	// A file with no blocks, such as one in /proc, may read differently each time, so only its size and time count.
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
	return ErrChanged
}
