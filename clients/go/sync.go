package guestwire

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"guestwire.example/guestwire/internal/hostfs"
	"guestwire.example/guestwire/internal/tree"
	"guestwire.example/guestwire/internal/treesync"
)

// A sync runs up to this many passes if files keep changing while they are read.
const maxSyncPasses = 3

// A Direction says which way a sync goes.
type Direction string

// The directions of a sync.
const (
	SyncIn  Direction = "in"  // From the host into the guest.
	SyncOut Direction = "out" // From the guest to the host.
)

// SyncOptions says how to sync.
type SyncOptions struct {
	// Direction is SyncIn by default.
	Direction Direction
	// NoGitignore also syncs what git ignores.
	NoGitignore bool
	// Exclude lists further paths to skip. Each pattern is read like a line of a .gitignore at the top of the source.
	Exclude []string
	// Delete removes the paths that exist only in the destination, unless they are excluded or either side ignores
	// them.
	Delete bool
	// DryRun changes nothing, and returns what would be done.
	DryRun bool
	// Checksum compares the content of files even if their size and time are the same.
	Checksum bool
}

// A SyncResult says what a sync changed. Each list is sorted, and its paths are relative to the top of the tree.
type SyncResult struct {
	// Sent lists the files and links whose content was transferred.
	Sent []string
	// Updated lists the directories that were created, and the paths of which only the mode or the time was changed.
	Updated []string
	// Deleted lists the paths that were removed, including those replaced by an entry of another type.
	Deleted []string
	// Skipped has the FIFOs, sockets and devices of the source, which are not synced.
	Skipped []string
	// Bytes is the total size of the files in Sent.
	Bytes int64
}

// Sync makes the destination match the source, which is a directory or a file. It transfers only what differs, skips
// what git ignores, and copies modes. Nothing that the guest sends can make it write or delete outside the destination,
// or create a setuid program on the host. A failure on the host is also an [*Error], which wraps the error from package
// os.
func (f Files) Sync(ctx context.Context, source, destination string, options SyncOptions) (*SyncResult, error) {
	outcome := treesync.NewOutcome()
	for range maxSyncPasses {
		job, err := f.syncJob(source, destination, options, treesync.Host{})
		if err == nil {
			err = job.Pass(ctx, outcome)
		}
		if err != nil {
			return nil, syncError(ctx, err)
		}
		if outcome.Unsettled == nil {
			return syncResult(outcome), nil
		}
	}
	return nil, outcome.Unsettled
}

// syncJob builds the job for one pass. It cannot be reused, since the guest's side counts its memory against a limit.
func (f Files) syncJob(source, destination string, options SyncOptions, host treesync.System) (treesync.Job, error) {
	out := options.Direction == SyncOut
	job := treesync.Job{
		From: host, To: &guestSystem{files: f}, Source: source, Destination: destination, ToHost: out,
		Gitignore: !options.NoGitignore, Delete: options.Delete, DryRun: options.DryRun, Checksum: options.Checksum, Exclude: options.Exclude,
	}
	if out {
		job.From, job.To = &guestSystem{files: f, isSource: true}, host
	} else if options.Direction != "" && options.Direction != SyncIn {
		return job, invalid("Direction", "is %q: give SyncIn or SyncOut", options.Direction)
	}
	job.Send = func(ctx context.Context, from, to treesync.Top, files, links []tree.Entry) (map[string]error, error) {
		dropped := droppedFiles{paths: map[string]error{}}
		t := transfer{files: f, guestTop: to.Path, advance: func(int, int64) {}, sourceFailed: dropped.add}
		if !out {
			return dropped.paths, t.in(ctx, from.Path, files, links)
		}
		onHost, err := to.OpenOnHost()
		if err != nil {
			return nil, err
		}
		defer onHost.Root.Close()
		t.guestTop = from.Path
		return dropped.paths, t.out(ctx, onHost, files, links)
	}
	return job, f.channel.need("files.sync")
}

// droppedFiles collects the files that a pass skips, because they vanished or changed after the scan.
type droppedFiles struct {
	mu    sync.Mutex
	paths map[string]error
}

func (d *droppedFiles) add(path string, err error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case hostfs.IsMissing(err), isMissing(err):
		d.paths[path] = nil
	case errors.Is(err, ErrInterrupted):
		d.paths[path] = err
	case errors.Is(err, hostfs.ErrNotRegular), typed(err).Errno == "EISDIR":
		d.paths[path] = newError(ErrInterrupted, "%q was replaced by another type of file while it was synced", path)
	default:
		return err
	}
	return nil
}

func syncResult(outcome *treesync.Outcome) *SyncResult {
	result := &SyncResult{
		Sent:    slices.Sorted(maps.Keys(outcome.Sent)),
		Updated: slices.Sorted(maps.Keys(outcome.Updated)),
		Deleted: slices.Sorted(maps.Keys(outcome.Deleted)),
		Skipped: slices.Sorted(maps.Keys(outcome.Skipped)),
	}
	for _, size := range outcome.Sent {
		result.Bytes += size
	}
	return result
}

func syncError(ctx context.Context, err error) *Error {
	if own, ok := errors.AsType[*Error](err); ok {
		return own
	}
	if ctx.Err() != nil {
		return aborted(ctx)
	}
	if refusal, ok := errors.AsType[*treesync.Refusal](err); ok {
		own := &Error{Code: Code(refusal.Code), Message: refusal.Message, Field: refusal.Field, Path: refusal.Path}
		own.Errno = map[Code]string{ErrNotFound: "ENOENT", ErrAlreadyExists: "EEXIST"}[own.Code]
		return own
	}
	onHost := &Error{Code: ErrIOFailed, Message: "on the host: " + err.Error(), Err: err}
	for kind, code := range map[error]Code{fs.ErrNotExist: ErrNotFound, fs.ErrExist: ErrAlreadyExists, fs.ErrPermission: ErrPermissionDenied} {
		if errors.Is(err, kind) {
			onHost.Code = code
		}
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		onHost.Path = failure.Path
	}
	return onHost
}
