package guestwire

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	maxPieceBytes = 1 << 20
	minPieceBytes = 16 << 10
	piecesAtOnce  = 3
	// How often an upload is begun before its loss is reported.
	maxBeginnings = 10
)

// WriteOptions says how to write a file.
type WriteOptions struct {
	// Mode is such as new(fs.FileMode(0o600)). Default: that of the file that is replaced, or 0644.
	Mode *fs.FileMode
	// ModTime is now by default.
	ModTime time.Time
	// CreateParents creates missing directories above it.
	CreateParents bool
	// Exclusive fails with ErrAlreadyExists if anything is at the path.
	Exclusive bool
	// Sync returns only when the file would outlast a power cut.
	Sync bool
	// IfVersion is such as new(info.Version()). If the file has changed since, it is not written, and the error is
	// ErrInvalidState.
	IfVersion *string
	// Append adds the content at the end of the file, once all of it has come, or creates the file.
	Append bool
}

// Write creates a file, or replaces its content and nothing else about it. After a failure it has the old content.
// If the agent loses the upload, a content that can seek, such as a file or a [bytes.Reader], is sent again.
func (f Files) Write(ctx context.Context, path string, content io.Reader, options WriteOptions) (*FileInfo, error) {
	version, err := wireVersion(options.IfVersion)
	if err != nil {
		return nil, err
	}
	heading := &pb.WriteRequest{
		ModifiedAt:    wireTime(options.ModTime),
		CreateParents: options.CreateParents,
		Exclusive:     options.Exclusive,
		Sync:          options.Sync,
		IfVersion:     version,
		Append:        options.Append,
	}
	if version != "" || options.Append {
		if err := f.channel.need("files.edit"); err != nil {
			return nil, err
		}
	}
	if options.Mode != nil {
		heading.Mode = wireMode(*options.Mode)
	}
	return f.write(ctx, path, content, rewinding(content), heading)
}

// A reread gives an upload's content again from its start.
type reread func() (io.Reader, error)

// rewinding returns nil for a content that cannot seek, such as a pipe.
func rewinding(content io.Reader) reread {
	seeker, ok := content.(io.Seeker)
	if !ok {
		return nil
	}
	start, err := seeker.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil
	}
	return func() (io.Reader, error) {
		_, err := seeker.Seek(start, io.SeekStart)
		return content, err
	}
}

// write begins an upload again if the backend has lost it, unless again is nil.
func (f Files) write(ctx context.Context, path string, content io.Reader, again reread, heading *pb.WriteRequest) (*FileInfo, error) {
	for beginnings := 1; ; beginnings++ {
		info, err := f.writeOnce(ctx, path, content, heading)
		// With this field the backend says that it has lost the upload, and has not written the file.
		failure, ok := errors.AsType[*Error](err)
		if !ok || failure.Code != ErrInterrupted || failure.Field != "id" || again == nil || beginnings == maxBeginnings {
			return info, err
		}
		if content, err = again(); err != nil {
			return nil, err
		}
	}
}

func (f Files) writeOnce(ctx context.Context, path string, content io.Reader, heading *pb.WriteRequest) (*FileInfo, error) {
	ch := f.channel
	heading.User, heading.Id = f.user, rand.Text()
	heading.Path, heading.PathBytes = textOrBytes(path)
	u := &upload{channel: ch, content: content, heading: heading}
	u.pieceBytes = ch.partOfLimits(maxPieceBytes, 2)
	u.callBytes.Store(u.pieceBytes)

	info, err := fileIn(u.run(ctx))
	if err != nil && u.begun.Load() && !errors.Is(err, ErrUnavailable) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellWait)
		defer cancel()
		change(ctx, ch, ch.files.AbortWrite, &pb.AbortWriteRequest{Id: u.heading.Id})
	}
	return info, err
}

// An upload is the Write calls of one file.
type upload struct {
	channel    *channel
	heading    *pb.WriteRequest
	content    io.Reader
	pieceBytes int64
	// A call that is cut short counts for nothing. So callBytes shrinks at each lost connection, until calls fit into
	// the life of one, and at each refusal. It grows again with each answer.
	callBytes atomic.Int64
	begun     atomic.Bool
}

func (u *upload) run(ctx context.Context) (*pb.WriteResponse, error) {
	piece := new(bytes.Buffer)
	more, err := u.read(piece)
	if err != nil {
		return nil, err
	}
	if response, err := u.send(ctx, piece.Bytes(), 0, more); err != nil || !more {
		return response, err
	}

	group, sending := errgroup.WithContext(ctx)
	reading, doneReading := context.WithCancel(sending)
	group.Go(func() error { return u.keepAlive(reading, sending) })
	spare := make(chan *bytes.Buffer, piecesAtOnce+1)
	for range piecesAtOnce {
		spare <- new(bytes.Buffer)
	}
	offset := u.pieceBytes
	for ; sending.Err() == nil; offset += u.pieceBytes {
		if more, err = u.read(piece); !more {
			break
		}
		full, at := piece, offset
		group.Go(func() error {
			defer func() { spare <- full }()
			_, err := u.send(sending, full.Bytes(), at, true)
			return err
		})
		piece = <-spare
	}
	doneReading()
	if err = cmp.Or(err, group.Wait()); err == nil && more {
		err = aborted(ctx)
	}
	if err != nil {
		return nil, err
	}
	return u.send(ctx, piece.Bytes(), offset, false)
}

// read fills a piece, and reports whether there may be more. io.ReadFull could not tell a short file from a source
// that fails with io.ErrUnexpectedEOF.
func (u *upload) read(piece *bytes.Buffer) (more bool, err error) {
	piece.Reset()
	if u.begun.Load() {
		piece.Grow(int(u.pieceBytes) + bytes.MinRead)
	}
	if _, err = io.CopyN(piece, u.content, u.pieceBytes); err == io.EOF {
		return false, nil
	}
	return err == nil, err
}

// keepAlive is for a source that is silent for long.
func (u *upload) keepAlive(reading, sending context.Context) error {
	interval := max(reported(u.channel.limits().GetUploadIdleMs(), 5*time.Minute)/3, pollPause)
	for sleep(reading, interval) == nil {
		if _, err := u.send(sending, nil, u.pieceBytes, true); err != nil {
			return err
		}
	}
	return nil
}

func (u *upload) send(ctx context.Context, data []byte, offset int64, more bool) (*pb.WriteResponse, error) {
	u.begun.Store(true)
	var size, sent int64
	part := fileChange[pb.WriteRequest, pb.WriteResponse]{
		method: u.channel.files.Write,
		next: func() (*pb.WriteRequest, *string, int) {
			size = u.callBytes.Load()
			sent = min(int64(len(data)), size)
			request := &pb.WriteRequest{Id: u.heading.Id}
			if offset == 0 {
				request = proto.CloneOf(u.heading)
			}
			request.Offset, request.Data, request.More = uint64(offset), data[:sent], more || sent < int64(len(data))
			return request, &request.InstanceId, int(sent)
		},
		onRepeat: func() { u.resize(size / 2) },
	}
	for {
		response, err := part.send(ctx, u.channel)
		if err != nil {
			return nil, err
		}
		// An answer with the file may come early, when it is to a shorter repeat of a call that had been carried out.
		if u.resize(size + size/8); sent == int64(len(data)) || response.File != nil {
			return response, nil
		}
		data, offset = data[sent:], offset+sent
	}
}

func (u *upload) resize(size int64) {
	u.callBytes.Store(min(u.pieceBytes, max(size, minPieceBytes)))
}
