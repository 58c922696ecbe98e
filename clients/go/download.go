package guestwire

import (
	"cmp"
	"context"
	"io"
	"io/fs"

	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// A FileReader reads a file in the guest, and is an [fs.File]. After a lost connection it goes on from the last byte.
// If the file was replaced meanwhile, or what was read changes before the end, it fails with [ErrInterrupted].
type FileReader struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	retries *retries
	// request asks for what is yet to come.
	request  *pb.ReadRequest
	stream   *stream[pb.ReadRequest, pb.ReadResponse]
	info     *FileInfo
	received bool
	unread   []byte
	ending   error
}

// Open opens a regular file for reading. The context covers the reads too.
func (f Files) Open(ctx context.Context, path string) (*FileReader, error) {
	return f.OpenRange(ctx, path, 0, -1)
}

// OpenRange is like Open, for length bytes from an offset. A negative length is to the end of the file.
func (f Files) OpenRange(ctx context.Context, path string, offset, length int64) (*FileReader, error) {
	if offset < 0 {
		return nil, invalid("offset", "is %d: give 0 or more", offset)
	}
	r := &FileReader{retries: f.channel.newRetries(), request: &pb.ReadRequest{User: f.user, Offset: uint64(offset)}}
	r.request.Path, r.request.PathBytes = textOrBytes(path)
	if length >= 0 {
		r.request.Length = new(uint64(length))
	}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	if r.receive(); r.ending != nil {
		return nil, r.ending
	}
	return r, nil
}

// Stat describes the file as it was when it was opened.
func (r *FileReader) Stat() (fs.FileInfo, error) { return r.info, nil }

func (r *FileReader) Read(into []byte) (int, error) {
	if err := r.fill(); err != nil {
		return 0, err
	}
	n := copy(into, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// WriteTo spares [io.Copy] a copy.
func (r *FileReader) WriteTo(writer io.Writer) (total int64, err error) {
	for err = r.fill(); err == nil; err = r.fill() {
		n, err := writer.Write(r.unread)
		if total, r.unread = total+int64(n), r.unread[n:]; err != nil || len(r.unread) > 0 {
			return total, cmp.Or(err, io.ErrShortWrite)
		}
	}
	if err == io.EOF {
		return total, nil
	}
	return total, err
}

// Close ends the transfer, and a read that is waiting.
func (r *FileReader) Close() error {
	r.cancel(fs.ErrClosed)
	return nil
}

func (r *FileReader) fill() error {
	for len(r.unread) == 0 {
		if r.ending != nil {
			return r.ending
		}
		r.receive()
	}
	return nil
}

// receive takes one message, or sets the ending.
func (r *FileReader) receive() {
	for {
		err := r.receiveOnce()
		if err == nil {
			return
		}
		r.stream.end()
		r.stream = nil
		if err != io.EOF {
			err = r.retries.after(r.ctx, err)
		}
		if err == nil && r.received && r.request.Version == "" {
			err = newError(ErrInterrupted, "the connection was lost in a file that the kernel makes up as it is read: read it afresh")
		}
		if r.ending = err; err != nil {
			r.cancel(nil)
			return
		}
	}
}

func (r *FileReader) receiveOnce() error {
	first := r.stream == nil
	if first {
		r.stream = openStream(r.retries.begin(r.ctx, 0, 0), r.retries.channel.files.ReadStream, proto.CloneOf(r.request))
		// A reader that is closed makes no further call here.
		context.AfterFunc(r.stream.ctx, r.stream.end)
	}
	message, err := r.stream.next()
	if first {
		info, err := fileIn(message, err)
		if err != nil {
			return err
		}
		r.info, r.request.Version = cmp.Or(r.info, info), message.Version
	}
	if message == nil {
		return cmp.Or(err, io.EOF)
	}
	size := uint64(len(message.Data))
	if left := r.request.Length; left != nil {
		if size > *left {
			return brokenReply("it sent more of the file than was asked for")
		}
		*left -= size
	}
	if r.unread = message.Data; size > 0 {
		r.request.Offset += size
		r.request.Checkpoint = message.Checkpoint
		r.received = true
		r.retries.progress()
	}
	return nil
}
