package guestwire

import (
	"cmp"
	"context"
	"io"
	"iter"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// WatchOptions says what to watch.
type WatchOptions struct {
	// Recursive also watches every subdirectory, including those that are created later.
	Recursive bool
	// Exclude lists globs for paths that are neither watched nor reported, in the syntax of [FindOptions].
	Exclude []string
	// Cursor resumes after an event of an earlier watch with the same path and options, even one in another process.
	Cursor string
}

// A FileEventType says what happened to a file.
type FileEventType string

// The types of event. A rename is FileRemoved for the old path, and FileCreated for the new.
const (
	FileCreated  FileEventType = "created"
	FileModified FileEventType = "modified"
	FileRemoved  FileEventType = "removed"
	// FileOverflow means that events at or under Path were lost, so the caller should read that path again.
	FileOverflow FileEventType = "overflow"
)

// A FileEvent is a change to a file in the guest.
type FileEvent struct {
	Type FileEventType
	// Path is relative to the watched directory, or "." for the watched path itself.
	Path  string
	IsDir bool
	// Cursor is the position after this event. Pass it as [WatchOptions.Cursor] to resume from here.
	Cursor string
}

// A Watch reports changes to files in the guest. The guest buffers the events until they are read. If it had to drop
// some, the next event is a FileOverflow. One goroutine may read a Watch, and any may close it.
type Watch struct {
	channel *channel
	life    context.Context
	end     context.CancelCauseFunc
	// request holds the cursor of the last answer, and pending holds that answer's unread events.
	request *pb.WatchRequest
	pending []FileEvent

	mu     sync.Mutex
	cursor string
}

// Watch watches a directory or a file, and returns once every later change will be reported. The watch lasts until it
// or the VM is closed, or the context is done.
func (f Files) Watch(ctx context.Context, path string, options WatchOptions) (*Watch, error) {
	w := &Watch{channel: f.channel, cursor: options.Cursor, request: &pb.WatchRequest{
		User: f.user, Id: newID(), Recursive: options.Recursive, Excludes: options.Exclude, Cursor: options.Cursor,
	}}
	w.request.Path, w.request.PathBytes = textOrBytes(path)
	w.life, w.end = context.WithCancelCause(ctx)
	if err := w.fetch(w.life, 0); err != nil {
		if ctx.Err() != nil && options.Cursor == "" {
			// The guest may have created the watch, and would keep it until it expires.
			w.channel.linger(func() { w.Close() })
		} else {
			w.end(nil)
		}
		return nil, err
	}
	unwatch := context.AfterFunc(ctx, func() { w.channel.linger(func() { w.Close() }) })
	context.AfterFunc(w.life, func() {
		if ctx.Err() == nil {
			unwatch()
		}
	})
	w.channel.subscriptions.add(w, w.close)
	go w.keepAlive()
	return w, nil
}

// keepAlive makes a call now and then. The guest ends a watch that gets no calls for a while, which would give a busy
// caller a needless FileOverflow.
func (w *Watch) keepAlive() {
	for sleep(w.life, reported(w.channel.limits().GetWatchIdleMs(), 2*time.Minute)/3) == nil {
		w.mu.Lock()
		probe := proto.CloneOf(w.request)
		w.mu.Unlock()
		probe.WaitMs = new(uint32(0))
		// Discarding the answer is safe, because reading does not consume events. The next real call gets any error
		// too.
		call(w.life, w.channel, w.channel.watches.Watch, probe, callOptions{hold: longChange, dataBytes: pageBytes})
	}
}

// Cursor returns the position after the last event that was read.
func (w *Watch) Cursor() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return cmp.Or(w.cursor, w.request.Cursor)
}

// Next waits for the next event, and returns io.EOF once the watch is closed. The context ends only this wait.
func (w *Watch) Next(ctx context.Context) (FileEvent, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.life, cancel)()
	var err error
	for len(w.pending) == 0 && err == nil && w.life.Err() == nil {
		begun := time.Now()
		if err = w.fetch(ctx, min(longestHold, reported(w.channel.limits().GetMaxWaitMs(), longestHold))); err == nil && len(w.pending) == 0 {
			err = sleep(ctx, emptyPollPause-time.Since(begun))
		}
	}
	switch {
	case context.Cause(w.life) == io.EOF:
		return FileEvent{}, io.EOF
	case w.life.Err() != nil:
		return FileEvent{}, aborted(w.life)
	case err != nil:
		return FileEvent{}, err
	}
	event := w.pending[0]
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending, w.cursor = w.pending[1:], event.Cursor
	return event, nil
}

// Events yields each event until the watch is closed. The iteration ends after an error.
func (w *Watch) Events(ctx context.Context) iter.Seq2[FileEvent, error] {
	return untilEOF(func() (FileEvent, error) { return w.Next(ctx) })
}

// Close removes the watch from the guest, and interrupts a Next that is waiting.
func (w *Watch) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), farewellWait)
	defer cancel()
	// Ignore a failure. If the guest cannot be reached, the watch expires there by itself.
	w.close(ctx)
	return nil
}

func (w *Watch) close(ctx context.Context) error {
	w.end(io.EOF)
	w.channel.subscriptions.remove(w)
	request := &pb.UnwatchRequest{Cursor: w.Cursor()}
	if request.Cursor == "" {
		request.Id = w.request.Id
	}
	return change(ctx, w.channel, w.channel.watches.Unwatch, request)
}

func (w *Watch) fetch(ctx context.Context, wait time.Duration) error {
	request := proto.CloneOf(w.request)
	request.WaitMs = new(ceilMs(wait))
	// Any call may have to set the watch up again, which takes a while for a large tree.
	response, err := call(ctx, w.channel, w.channel.watches.Watch, request, callOptions{hold: wait + longChange, dataBytes: pageBytes})
	if err != nil {
		return err
	}
	if response.Cursor == "" {
		return brokenReply("its answer to Watch has no cursor")
	}
	events := make([]FileEvent, len(response.Events))
	for index, from := range response.Events {
		kind := FileEventType(enumName(pb.FileEventType_name, int32(from.Type), "FILE_EVENT_TYPE_"))
		path := cmp.Or(string(from.PathBytes), from.Path)
		if kind == "" {
			// A type of event from a newer backend is reported as an overflow, and may have no path.
			kind, path = FileOverflow, cmp.Or(path, ".")
		}
		if path != "." && !isBelow(path) {
			return brokenReply("it told of a change at %.200q", path)
		}
		events[index] = FileEvent{kind, path, from.IsDirectory, cmp.Or(from.Cursor, response.Cursor)}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending, w.request.Cursor = events, response.Cursor; len(events) == 0 {
		w.cursor = response.Cursor
	}
	return nil
}

// untilEOF yields the results of next. It stops at io.EOF, or after yielding any other error.
func untilEOF[Item any](next func() (Item, error)) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for {
			item, err := next()
			if err == io.EOF || !yield(item, err) || err != nil {
				return
			}
		}
	}
}
