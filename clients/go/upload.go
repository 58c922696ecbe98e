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
	maxPieceBytes  = 1 << 20
	minPieceBytes  = 16 << 10
	piecesAtOnce   = 3
	abortWriteWait = 5 * time.Second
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
}

// Write creates or replaces a file in one step: it has the old content or all of the new, whatever fails.
func (f Files) Write(ctx context.Context, path string, content io.Reader, options WriteOptions) (*FileInfo, error) {
	ch := f.channel
	u := &upload{channel: ch, content: content, heading: &pb.WriteRequest{
		User:          f.user,
		Id:            rand.Text(),
		ModifiedAt:    wireTime(options.ModTime),
		CreateParents: options.CreateParents,
		Exclusive:     options.Exclusive,
		Sync:          options.Sync,
	}}
	u.heading.Path, u.heading.PathBytes = textOrBytes(path)
	if options.Mode != nil {
		u.heading.Mode = wireMode(*options.Mode)
	}
	u.pieceBytes = maxPieceBytes
	for _, bound := range []uint64{uint64(ch.limits().GetMaxMessageBytes()) / 2, ch.limits().GetMemoryBudgetBytes() / 16} {
		u.pieceBytes = int64(min(uint64(u.pieceBytes), cmp.Or(bound, maxPieceBytes)))
	}
	u.callBytes.Store(u.pieceBytes)

	info, err := fileIn(u.run(ctx))
	if err != nil && u.begun.Load() && !errors.Is(err, ErrUnavailable) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortWriteWait)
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
	// the life of one, and grows again with each answer.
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
	for retries := u.channel.newRetries(); ; {
		size := u.callBytes.Load()
		request := &pb.WriteRequest{Id: u.heading.Id}
		if offset == 0 {
			request = proto.CloneOf(u.heading)
		}
		request.Offset, request.Data = uint64(offset), data[:min(int64(len(data)), size)]
		rest := data[len(request.Data):]
		request.More = more || len(rest) > 0
		response, err := callOnce(ctx, u.channel.files.Write, request, callOptions{retries: retries})
		if err != nil {
			if err := retries.after(ctx, err); err != nil {
				return nil, err
			}
			u.resize(size / 2)
			continue
		}
		if u.resize(size + size/8); len(rest) == 0 {
			return response, nil
		}
		retries.progress()
		data, offset = rest, offset+int64(len(request.Data))
	}
}

func (u *upload) resize(size int64) {
	u.callBytes.Store(min(u.pieceBytes, max(size, minPieceBytes)))
}
