package guestwire

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"guestwire.example/guestwire/internal/hostfs"
)

// CopyIn copies a file, a directory or a pipe from the host to the guest. If the destination is a directory, the source
// goes inside it. Times, holes and symbolic links are preserved. New files get their source's mode, and existing files
// keep their own. A failure on the host is returned as the error from package os.
func (f Files) CopyIn(ctx context.Context, hostPath, guestPath string, options CopyOptions) (*CopyResult, error) {
	if options.Glob {
		return nil, invalid("Glob", "is only for CopyOut: use filepath.Glob on the host")
	}
	top, err := os.Stat(hostPath)
	if err != nil {
		return nil, err
	}
	if found, err := f.Stat(ctx, guestPath); err == nil && found.IsDir() {
		guestPath += nameInside(filepath.Base(hostPath))
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if top.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0 {
		return f.copyStreamIn(ctx, hostPath, guestPath, options)
	}
	entry, err := hostfs.Describe(hostPath, "", top)
	if err != nil {
		return nil, err
	}
	job, err := newCopyJob(hostPath, entry, &copyMeter{options: options})
	if err != nil {
		return nil, err
	}
	if err := listHostTree(ctx, job, hostPath); err != nil {
		return nil, err
	}

	makeDirectory := func(ctx context.Context, path string, mode fs.FileMode) (fs.FileInfo, error) {
		err := f.Mkdir(ctx, guestPath+path, mode)
		if errors.Is(err, fs.ErrExist) {
			if found, failure := f.Stat(ctx, guestPath+path); failure == nil && found.IsDir() {
				return found, nil
			}
		}
		return nil, err
	}
	fill := func(ctx context.Context) error {
		return job.transfer(f, guestPath).in(ctx, hostPath, job.files, job.links)
	}
	setMode := func(ctx context.Context, path string, mode fs.FileMode) error {
		return f.Chmod(ctx, guestPath+path, mode)
	}
	setTime := func(ctx context.Context, path string, at time.Time) error {
		return f.SetModTime(ctx, guestPath+path, at)
	}
	return job.run(ctx, copyTarget{makeDirectory, setMode, setTime, fill})
}

// copyStreamIn copies from a device or a pipe, such as the shell's <(command).
func (f Files) copyStreamIn(ctx context.Context, hostPath, guestPath string, options CopyOptions) (*CopyResult, error) {
	type opening struct {
		file *os.File
		err  error
	}
	// Opening a pipe blocks until it has a writer, and no context can interrupt that. So open it on another goroutine.
	opened := make(chan opening)
	go func() {
		file, err := os.Open(hostPath)
		select {
		case opened <- opening{file, err}:
		case <-ctx.Done():
			file.Close()
		}
	}()
	var stream opening
	select {
	case stream = <-opened:
	case <-ctx.Done():
		return nil, aborted(ctx)
	}
	if stream.err != nil {
		return nil, stream.err
	}
	defer stream.file.Close()
	defer context.AfterFunc(ctx, func() { stream.file.Close() })()
	meter := &copyMeter{options: options, progress: CopyProgress{TotalEntries: 1}}
	if _, err := f.Write(ctx, guestPath, &countedReader{from: stream.file, advance: meter.advance}, WriteOptions{}); err != nil {
		if ctx.Err() != nil {
			return nil, aborted(ctx)
		}
		return nil, err
	}
	meter.advance(1, 0)
	return &CopyResult{Entries: 1, Bytes: meter.progress.Bytes}, nil
}

func listHostTree(ctx context.Context, job *copyJob, top string) error {
	for index := 0; index < len(job.directories); index++ {
		if ctx.Err() != nil {
			return aborted(ctx)
		}
		entries, err := hostfs.List(top, job.directories[index].Path)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			job.add(top, entry)
		}
	}
	return nil
}

// nameInside returns the suffix to add to a destination directory. It is empty for a source such as "dir/.", which
// copies the contents of dir.
func nameInside(base string) string {
	if base == "." || base == ".." || os.IsPathSeparator(base[0]) {
		return ""
	}
	return "/" + base
}
