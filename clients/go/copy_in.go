package guestwire

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// CopyIn copies a file, a tree or a pipe from the host: into the destination, if that is a directory. Times, holes and
// symbolic links are kept. What is new gets its source's mode, and what exists keeps its own. A failure on the host is
// that of package os.
func (f Files) CopyIn(ctx context.Context, hostPath, guestPath string, options CopyOptions) (*CopyResult, error) {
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
	job, err := newCopyJob(hostPath, top, options)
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
	copyFile := func(ctx context.Context, entry copyEntry) error {
		file, err := os.Open(hostPath + entry.path)
		if err != nil {
			return err
		}
		defer file.Close()
		source, err := newHostSource(file)
		if err != nil {
			return err
		}
		again := func() (io.Reader, error) {
			job.advance(0, -source.length)
			_, err := file.Seek(0, io.SeekStart)
			if err == nil {
				source, err = newHostSource(file)
			}
			return io.TeeReader(source, job), err
		}
		_, err = f.write(ctx, guestPath+entry.path, io.TeeReader(source, job), again, &pb.WriteRequest{
			Mode:       wireMode(entry.info.Mode().Perm()),
			ModifiedAt: wireTime(entry.info.ModTime()),
			KeepMode:   true,
			// An earlier copy of a read-only file is read-only too, and must not stand in the way of this one.
			Force:  entry.info.Mode()&ownerMayWrite == 0,
			Sparse: allocatedBytes(entry.info) < entry.info.Size(),
		})
		return err
	}
	makeLink := func(ctx context.Context, entry copyEntry) error {
		target, err := os.Readlink(hostPath + entry.path)
		if err != nil {
			return err
		}
		return f.symlink(ctx, filepath.ToSlash(target), guestPath+entry.path, entry.info.ModTime())
	}
	setMode := func(ctx context.Context, path string, mode fs.FileMode) error {
		return f.Chmod(ctx, guestPath+path, mode)
	}
	setTime := func(ctx context.Context, path string, at time.Time) error {
		return f.SetModTime(ctx, guestPath+path, at)
	}
	return job.run(ctx, copyTarget{makeDirectory, setMode, setTime, copyFile, makeLink})
}

// copyStreamIn is for a pipe, such as the shell's <(command), or a device.
func (f Files) copyStreamIn(ctx context.Context, hostPath, guestPath string, options CopyOptions) (*CopyResult, error) {
	type opening struct {
		file *os.File
		err  error
	}
	// Opening a pipe waits for a writer, which no context can stop.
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
	job := &copyJob{options: options, progress: CopyProgress{TotalEntries: 1}}
	if _, err := f.Write(ctx, guestPath, io.TeeReader(stream.file, job), WriteOptions{}); err != nil {
		if ctx.Err() != nil {
			return nil, aborted(ctx)
		}
		return nil, err
	}
	job.advance(1, 0)
	return &CopyResult{Entries: 1, Bytes: job.progress.Bytes}, nil
}

func listHostTree(ctx context.Context, job *copyJob, top string) error {
	for index := 0; index < len(job.directories); index++ {
		if ctx.Err() != nil {
			return aborted(ctx)
		}
		parent := job.directories[index].path
		entries, err := os.ReadDir(top + parent)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			info, err := entry.Info()
			if err != nil {
				return err
			}
			job.add(top, copyEntry{parent + "/" + entry.Name(), info})
		}
	}
	return nil
}

// nameInside is what to add to a destination that is a directory. A source such as "dir/." has only its content copied.
func nameInside(base string) string {
	if base == "." || base == ".." || os.IsPathSeparator(base[0]) {
		return ""
	}
	return "/" + base
}
