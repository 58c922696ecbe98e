package guestwire

import (
	"cmp"
	"context"
	"io"
	"io/fs"

	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// A FileReader reads a file in the guest, and implements [fs.File]. After a lost connection it resumes at the next
// byte. It fails with [ErrInterrupted] if the file was replaced in the meantime, or if bytes that were already read
// change before it reaches the end.
type FileReader struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	retries *retries
	// request is kept up to date, so that sending it again asks for exactly the remaining bytes.
	request  *pb.ReadRequest
	stream   *stream[pb.ReadRequest, pb.ReadResponse]
	info     *FileInfo
	received bool
	unread   []byte
	ending   error
}

// Open opens a regular file for reading. The context also applies to the reads.
func (f Files) Open(ctx context.Context, path string) (*FileReader, error) {
	return f.OpenRange(ctx, path, 0, -1)
}

// OpenRange is like [Files.Open], but reads length bytes from offset. A negative length reads to the end of the file.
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

// WriteTo implements [io.WriterTo], which saves [io.Copy] from copying the data through its own buffer.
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

// Close ends the transfer, and interrupts a Read that is blocked.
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

// receive reads one message, retrying after a lost connection. At the end of the file, or on failure, it sets r.ending.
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
		// Close only cancels the context, so the stream has to end by itself when that happens.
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
