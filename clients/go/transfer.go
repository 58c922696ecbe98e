package guestwire

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"sync"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/hostfs"
	"guestwire.example/guestwire/internal/tree"
)

const (
	// Files up to this size are sent together in batches.
	smallFileBytes = 256 << 10
	filesAtOnce    = 16
)

// A transfer moves files and links between the host and the guest, for a copy or a sync. Their directories must exist.
// A new file gets its entry's mode, and one that is replaced keeps its own.
type transfer struct {
	files Files
	// guestTop is the path of the tree in the guest.
	guestTop string
	advance  func(entries int, bytes int64)
	// sourceFailed is called when a source file cannot be read. If it returns nil, the transfer skips that file.
	sourceFailed func(path string, err error) error
}

// in sends files from the tree at hostTop to the guest. Links are created last, so that no write goes through one.
func (t transfer) in(ctx context.Context, hostTop string, files, links []tree.Entry) error {
	sendSmall := func(ctx context.Context, group []tree.Entry) (left []tree.Entry, err error) {
		var calls []*pb.BatchCall
		var batched []tree.Entry
		for _, entry := range group {
			request := t.writeRequest(entry)
			if request.Data, err = hostfs.ReadAtMost(hostTop+entry.Path, entry.Size); err != nil {
				left = append(left, entry)
				continue
			}
			calls, batched = append(calls, &pb.BatchCall{Kind: &pb.BatchCall_Write{Write: request}}), append(batched, entry)
		}
		results, err := t.files.batch(ctx, calls)
		for index, result := range results {
			if result.GetFailure() != nil {
				left = append(left, batched[index])
			} else {
				t.advance(1, int64(len(calls[index].GetWrite().Data)))
			}
		}
		return left, err
	}
	sendAlone := func(ctx context.Context, entry tree.Entry) error { return t.upload(ctx, hostTop+entry.Path, entry) }
	if err := t.moveFiles(ctx, files, sendSmall, sendAlone); err != nil {
		return err
	}
	calls := make([]*pb.BatchCall, len(links))
	for index, link := range links {
		request := t.files.symlinkRequest(link.Target, t.guestTop+link.Path, link.ModTime)
		calls[index] = &pb.BatchCall{Kind: &pb.BatchCall_MakeSymlink{MakeSymlink: request}}
	}
	if err := t.files.changeAll(ctx, calls, nil); err != nil {
		return err
	}
	t.advance(len(links), 0)
	return nil
}

// out fetches files from the guest to the host. Links are created last here too.
func (t transfer) out(ctx context.Context, to hostfs.Destination, files, links []tree.Entry) error {
	fetchSmall := func(ctx context.Context, group []tree.Entry) (left []tree.Entry, err error) {
		calls := make([]*pb.BatchCall, len(group))
		for index, entry := range group {
			// Asking for one byte more than the listed size reveals a file that has grown.
			request := &pb.ReadRequest{User: t.files.user, Length: new(uint64(entry.Size) + 1)}
			request.Path, request.PathBytes = textOrBytes(t.guestTop + entry.Path)
			calls[index] = &pb.BatchCall{Kind: &pb.BatchCall_Read{Read: request}}
		}
		results, err := t.files.batch(ctx, calls)
		for index, result := range results {
			read := result.GetRead()
			if !read.GetEof() {
				left = append(left, group[index])
			} else if err := to.PlaceFile(group[index], bytes.NewReader(read.Data)); err != nil {
				return nil, err
			} else {
				t.advance(1, int64(len(read.Data)))
			}
		}
		return left, err
	}
	fetchAlone := func(ctx context.Context, entry tree.Entry) error { return t.download(ctx, to, entry) }
	if err := t.moveFiles(ctx, files, fetchSmall, fetchAlone); err != nil {
		return err
	}
	return forEach(ctx, links, 1, func(_ context.Context, link tree.Entry) error {
		err := to.PlaceLink(link)
		if err == nil {
			t.advance(1, 0)
		}
		return err
	})
}

// moveFiles transfers small files in batches, and the others one by one. A file that its batch could not transfer, for
// example because it has grown, is also retried alone. That path can wait, restart and report errors.
func (t transfer) moveFiles(
	ctx context.Context, files []tree.Entry,
	together func(context.Context, []tree.Entry) (left []tree.Entry, err error), alone func(context.Context, tree.Entry) error,
) error {
	var small, others []tree.Entry
	for _, entry := range files {
		if entry.Size <= min(smallFileBytes, t.files.channel.contentLimit(maxBatchBytes, 4)) {
			small = append(small, entry)
		} else {
			others = append(others, entry)
		}
	}
	var mu sync.Mutex
	cost := func(entry tree.Entry) int64 { return entry.Size + int64(len(t.guestTop)+len(entry.Path)) }
	err := inBatches(ctx, t.files.channel, small, cost, func(ctx context.Context, group []tree.Entry) error {
		left, err := together(ctx, group)
		mu.Lock()
		defer mu.Unlock()
		others = append(others, left...)
		return err
	})
	if err != nil {
		return err
	}
	return forEach(ctx, others, filesAtOnce, alone)
}

func (t transfer) writeRequest(entry tree.Entry) *pb.WriteRequest {
	request := &pb.WriteRequest{
		User: t.files.user, Id: rand.Text(),
		Mode: wireMode(entry.Mode), ModifiedAt: wireTime(entry.ModTime), KeepMode: true, Sparse: entry.Sparse,
		// An earlier copy of a read-only file is read-only too. Force lets this copy replace it.
		Force: entry.Mode&tree.OwnerMayWrite == 0,
	}
	request.Path, request.PathBytes = textOrBytes(t.guestTop + entry.Path)
	return request
}

func (t transfer) upload(ctx context.Context, hostPath string, entry tree.Entry) error {
	source, err := hostfs.OpenSource(hostPath)
	if err != nil {
		return t.sourceFailed(entry.Path, err)
	}
	defer source.Close()
	content := &countedReader{from: source, advance: t.advance}
	again := func() (io.Reader, error) {
		t.advance(0, -content.bytes)
		content.bytes = 0
		return content, source.Rewind()
	}
	_, err = t.files.write(ctx, t.guestTop+entry.Path, content, again, t.writeRequest(entry))
	if errors.Is(err, hostfs.ErrChanged) {
		changed := newError(ErrInterrupted, "on the host: %q changed while it was read: copy it again", hostPath)
		changed.Path = hostPath
		return t.sourceFailed(entry.Path, changed)
	}
	if err == nil {
		t.advance(1, 0)
	}
	return err
}

func (t transfer) download(ctx context.Context, to hostfs.Destination, entry tree.Entry) error {
	source, err := t.files.Open(ctx, t.guestTop+entry.Path)
	if err != nil {
		return t.sourceFailed(entry.Path, err)
	}
	defer source.Close()
	err = to.PlaceFile(entry, &countedReader{from: source, advance: t.advance})
	if _, ofGuest := errors.AsType[*Error](err); ofGuest {
		return t.sourceFailed(entry.Path, err)
	}
	if err == nil {
		t.advance(1, 0)
	}
	return err
}

// A countedReader reports the bytes of a file as they pass.
type countedReader struct {
	from    io.Reader
	advance func(entries int, bytes int64)
	bytes   int64
}

func (r *countedReader) Read(into []byte) (int, error) {
	n, err := r.from.Read(into)
	if n > 0 {
		r.bytes += int64(n)
		r.advance(0, int64(n))
	}
	return n, err
}
