package guestwire

// This file writes a file in the guest. Content that fits into one piece takes a single Write call. Larger content
// becomes an upload: several Write calls under one id, each with its offset.
//
// The first piece carries the path and the options, and must be answered before any other is sent. The middle pieces
// are sent a few at a time. The last piece is sent once all the others are stored, and makes the backend put the file
// in place. After a failure, AbortWrite tells the backend to discard the upload.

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
	// How many times an upload is started from scratch before its loss is reported.
	maxUploadAttempts = 10
)

// WriteOptions says how to write a file.
type WriteOptions struct {
	// Mode sets the permission bits, as in new(fs.FileMode(0o600)). Default: an existing file's mode, or 0644.
	Mode *fs.FileMode
	// ModTime sets the modification time. Default: the current time.
	ModTime time.Time
	// CreateParents creates any missing parent directories.
	CreateParents bool
	// Exclusive fails with ErrAlreadyExists if anything is at the path.
	Exclusive bool
	// Sync flushes the file to disk before Write returns, so that it survives a power cut.
	Sync bool
	// IfVersion makes the write conditional, as in new(info.Version()). If the file has changed since that version,
	// nothing is written and the error is [ErrInvalidState].
	IfVersion *string
	// Append appends the content once all of it has arrived, and creates the file if necessary.
	Append bool
}

// Write creates a file or replaces its content. An existing file keeps its mode, owner and other attributes. If the
// write fails, the file keeps its old content. If the agent loses the upload, content that can seek, such as a file or
// a [bytes.Reader], is sent again.
func (f Files) Write(ctx context.Context, path string, content io.Reader, options WriteOptions) (*FileInfo, error) {
	version, err := wireVersion(options.IfVersion)
	if err != nil {
		return nil, err
	}
	header := &pb.WriteRequest{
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
		header.Mode = wireMode(*options.Mode)
	}
	return f.write(ctx, path, content, rewinding(content), header)
}

// A reread returns an upload's content again from the beginning.
type reread func() (io.Reader, error)

// rewinding returns a reread for content, or nil if content cannot seek, as a pipe cannot.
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

// write uploads content. If the backend loses the upload, it restarts with the content from again, unless that is nil.
func (f Files) write(ctx context.Context, path string, content io.Reader, again reread, header *pb.WriteRequest) (*FileInfo, error) {
	for attempts := 1; ; attempts++ {
		info, err := f.writeOnce(ctx, path, content, header)
		// ErrInterrupted on the field "id" means that the backend has lost the upload and has not written the file.
		failure, ok := errors.AsType[*Error](err)
		if !ok || failure.Code != ErrInterrupted || failure.Field != "id" || again == nil || attempts == maxUploadAttempts {
			return info, err
		}
		if content, err = again(); err != nil {
			return nil, err
		}
	}
}

func (f Files) writeOnce(ctx context.Context, path string, content io.Reader, header *pb.WriteRequest) (*FileInfo, error) {
	ch := f.channel
	header.User, header.Id = f.user, rand.Text()
	header.Path, header.PathBytes = textOrBytes(path)
	u := &upload{channel: ch, content: content, header: header}
	u.pieceBytes = ch.contentLimit(maxPieceBytes, 2)
	u.callBytes.Store(u.pieceBytes)

	info, err := fileIn(u.run(ctx))
	if err != nil && u.begun.Load() && !errors.Is(err, ErrUnavailable) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellWait)
		defer cancel()
		change(ctx, ch, ch.files.AbortWrite, &pb.AbortWriteRequest{Id: u.header.Id})
	}
	return info, err
}

// An upload holds the state of the Write calls for one file.
type upload struct {
	channel    *channel
	header     *pb.WriteRequest
	content    io.Reader
	pieceBytes int64
	// callBytes is the current size limit for one call. An interrupted call makes no progress, so a call must fit into
	// the lifetime of one connection. The limit is halved after each lost connection or refusal, and grows again with
	// each answer.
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

// keepAlive sends an empty piece now and then, so that the backend does not drop the upload while the source is idle.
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
			request := &pb.WriteRequest{Id: u.header.Id}
			if offset == 0 {
				request = proto.CloneOf(u.header)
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
		// If the last piece is retried in smaller parts, the answer to the first part may show that the file is already
		// written. Stop there.
		if u.resize(size + size/8); sent == int64(len(data)) || response.File != nil {
			return response, nil
		}
		data, offset = data[sent:], offset+sent
	}
}

func (u *upload) resize(size int64) {
	u.callBytes.Store(min(u.pieceBytes, max(size, minPieceBytes)))
}
