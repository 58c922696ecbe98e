package guestwire

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"guestwire.example/guestwire/internal/tree"
)

const restoreWait = 30 * time.Second

// CopyOptions says how to copy between the host and the guest.
type CopyOptions struct {
	// Recursive allows the source to be a directory, which is copied with everything in it.
	Recursive bool
	// Glob makes CopyOut treat its source as a pattern, as [Files.Glob] does, and copy each match into the destination.
	Glob bool
	// OnProgress is called repeatedly with the progress of the copy. Calls never overlap.
	OnProgress func(CopyProgress)
}

// CopyProgress says how far a copy has got. An entry is a file, a directory or a link.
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

// A copyJob is the listed source tree of a copy in either direction. Its run method recreates that tree.
type copyJob struct {
	*copyMeter
	// In directories, a parent always comes before its children.
	directories, files, links []tree.Entry
}

// A copyMeter tracks the progress of one copy, which has several jobs if a glob has several matches.
type copyMeter struct {
	options CopyOptions
	skipped []string

	mu       sync.Mutex
	progress CopyProgress
}

// A copyTarget creates entries at the destination. Its paths have the form of tree.Entry.Path.
type copyTarget struct {
	// makeDirectory creates a directory. If one already exists, it returns that one's description.
	makeDirectory func(ctx context.Context, path string, mode fs.FileMode) (existing fs.FileInfo, err error)
	setMode       func(ctx context.Context, path string, mode fs.FileMode) error
	setTime       func(ctx context.Context, path string, modified time.Time) error
	// fill copies the files and links, once their directories exist.
	fill func(context.Context) error
}

func newCopyJob(source string, top tree.Entry, meter *copyMeter) (*copyJob, error) {
	if top.Mode.IsDir() && !meter.options.Recursive {
		return nil, invalid("Recursive", "is needed, since %q is a directory", source)
	}
	if !top.Mode.IsDir() && !top.Mode.IsRegular() {
		return nil, invalid("source", "is %q, which is neither a regular file nor a directory", source)
	}
	job := &copyJob{copyMeter: meter}
	job.add(source, top)
	return job, nil
}

func (j *copyJob) add(source string, entry tree.Entry) {
	switch entry.Mode.Type() {
	case fs.ModeDir:
		j.directories = append(j.directories, entry)
	case fs.ModeSymlink:
		j.links = append(j.links, entry)
	case 0:
		entry.Mode = entry.Mode.Perm()
		j.files = append(j.files, entry)
		j.progress.TotalBytes += entry.Size
	default:
		j.skipped = append(j.skipped, source+entry.Path)
		return
	}
	j.progress.TotalEntries++
}

// run creates the directories, fills them, and then sets their times and modes, deepest first. Those come last because
// filling a directory changes its time and needs write permission. An existing directory keeps its mode.
func (j *copyJob) run(ctx context.Context, target copyTarget) (result *CopyResult, err error) {
	created := map[string]bool{}
	for _, entry := range j.directories {
		mode := entry.Mode.Perm()
		existing, failure := target.makeDirectory(ctx, entry.Path, mode|0o700)
		if failure != nil {
			return nil, failure
		}
		created[entry.Path] = existing == nil
		// If both the directory and its source are read-only, as after an earlier copy, make it writable for this copy.
		locked := existing != nil && (existing.Mode()|mode)&tree.OwnerMayWrite == 0
		if locked && target.setMode(ctx, entry.Path, existing.Mode()|tree.OwnerMayWrite) == nil {
			defer func() {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restoreWait)
				defer cancel()
				if err = cmp.Or(err, target.setMode(ctx, entry.Path, existing.Mode())); err != nil {
					result = nil
				}
			}()
		}
		j.advance(1, 0)
	}
	if err := target.fill(ctx); err != nil {
		return nil, err
	}
	for _, entry := range slices.Backward(j.directories) {
		// A refusal is ignored, because only a directory's owner may set its time.
		err := target.setTime(ctx, entry.Path, entry.ModTime)
		if err == nil && created[entry.Path] {
			err = target.setMode(ctx, entry.Path, entry.Mode.Perm())
		}
		if err != nil && (created[entry.Path] || !errors.Is(err, fs.ErrPermission)) {
			return nil, err
		}
	}
	return &CopyResult{j.progress.Entries, j.progress.Bytes, j.skipped}, nil
}

// transfer returns the transfer for this job, which fails at the first file that cannot be read.
func (j *copyJob) transfer(files Files, guestTop string) transfer {
	return transfer{files, guestTop, j.advance, func(_ string, err error) error { return err }}
}

func (m *copyMeter) advance(entries int, bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.progress.Entries += entries
	m.progress.Bytes += bytes
	if m.options.OnProgress != nil {
		m.options.OnProgress(m.progress)
	}
}
