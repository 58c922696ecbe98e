package guestwire

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	filesAtOnce   = 16
	ownerMayWrite = 0o200
	restoreWait   = 30 * time.Second
)

// CopyOptions says how to copy between the host and the guest.
type CopyOptions struct {
	// Recursive is needed for a directory.
	Recursive bool
	// OnProgress is called as the copy goes on, never twice at once.
	OnProgress func(CopyProgress)
}

// CopyProgress counts bytes, and as entries the files, directories and links.
type CopyProgress struct {
	Entries, TotalEntries int
	Bytes, TotalBytes     int64
}

// A CopyResult says what was copied.
type CopyResult struct {
	Entries int
	Bytes   int64
	// Skipped has the paths of FIFOs, sockets and devices in the tree, which are not copied.
	Skipped []string
}

// A copyEntry has its path from the top of the tree, with slashes. The top's own is empty.
type copyEntry struct {
	path string
	info fs.FileInfo
}

// A copyJob is what a copy is in either direction: a tree that was listed, and the steps that make it anew.
type copyJob struct {
	options CopyOptions
	// A directory comes before what it holds.
	directories, files, links []copyEntry
	skipped                   []string

	mu       sync.Mutex
	progress CopyProgress
}

// A copyTarget makes entries at the destination. Its paths are those of copyEntry.
type copyTarget struct {
	// makeDirectory returns the directory that was already there, if one was.
	makeDirectory      func(ctx context.Context, path string, mode fs.FileMode) (existing fs.FileInfo, err error)
	setMode            func(ctx context.Context, path string, mode fs.FileMode) error
	setTime            func(ctx context.Context, path string, modified time.Time) error
	copyFile, makeLink copyStep
}

// A copyStep is done for one entry.
type copyStep func(context.Context, copyEntry) error

func newCopyJob(source string, top fs.FileInfo, options CopyOptions) (*copyJob, error) {
	if top.IsDir() && !options.Recursive {
		return nil, invalid("Recursive", "is needed, since %q is a directory", source)
	}
	if !top.IsDir() && !top.Mode().IsRegular() {
		return nil, invalid("source", "is %q, which is neither a regular file nor a directory", source)
	}
	job := &copyJob{options: options}
	job.add(source, copyEntry{"", top})
	return job, nil
}

func (j *copyJob) add(source string, entry copyEntry) {
	switch entry.info.Mode().Type() {
	case fs.ModeDir:
		j.directories = append(j.directories, entry)
	case fs.ModeSymlink:
		j.links = append(j.links, entry)
	case 0:
		j.files = append(j.files, entry)
		j.progress.TotalBytes += entry.info.Size()
	default:
		j.skipped = append(j.skipped, source+entry.path)
		return
	}
	j.progress.TotalEntries++
}

// run makes links after every write, so that none is on the way to another path. It finishes directories last and
// innermost first, since filling one changes its time and needs the right to write. One that was there keeps its mode.
func (j *copyJob) run(ctx context.Context, target copyTarget) (result *CopyResult, err error) {
	created := map[string]bool{}
	for _, entry := range j.directories {
		mode := entry.info.Mode().Perm()
		existing, failure := target.makeDirectory(ctx, entry.path, mode|0o700)
		if failure != nil {
			return nil, failure
		}
		created[entry.path] = existing == nil
		// One that is read-only as its source is, as an earlier copy leaves it, is writable during this one.
		locked := existing != nil && (existing.Mode()|mode)&ownerMayWrite == 0
		if locked && target.setMode(ctx, entry.path, existing.Mode()|ownerMayWrite) == nil {
			defer func() {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restoreWait)
				defer cancel()
				if err = cmp.Or(err, target.setMode(ctx, entry.path, existing.Mode())); err != nil {
					result = nil
				}
			}()
		}
		j.advance(1, 0)
	}
	if err := j.each(ctx, j.files, target.copyFile); err != nil {
		return nil, err
	}
	if err := j.each(ctx, j.links, target.makeLink); err != nil {
		return nil, err
	}
	for _, entry := range slices.Backward(j.directories) {
		// Only its owner may set a directory's time.
		err := target.setTime(ctx, entry.path, entry.info.ModTime())
		if err == nil && created[entry.path] {
			err = target.setMode(ctx, entry.path, entry.info.Mode().Perm())
		}
		if err != nil && (created[entry.path] || !errors.Is(err, fs.ErrPermission)) {
			return nil, err
		}
	}
	return &CopyResult{j.progress.Entries, j.progress.Bytes, j.skipped}, nil
}

func (j *copyJob) each(caller context.Context, entries []copyEntry, step copyStep) error {
	group, ctx := errgroup.WithContext(caller)
	group.SetLimit(filesAtOnce)
	for _, entry := range entries {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			err := step(ctx, entry)
			if err == nil {
				j.advance(1, 0)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil || caller.Err() == nil {
		return err
	}
	return aborted(caller)
}

func (j *copyJob) advance(entries int, bytes int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.progress.Entries += entries
	j.progress.Bytes += bytes
	if j.options.OnProgress != nil {
		j.options.OnProgress(j.progress)
	}
}

// Write counts the bytes of a file as they pass.
func (j *copyJob) Write(data []byte) (int, error) {
	j.advance(0, int64(len(data)))
	return len(data), nil
}
