package guestwire

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// CopyIn copies a file or a tree from the host, with modes, times and symbolic links, as cp -a does: into the
// destination, if that is a directory. A failure on the host is that of package os.
func (f Files) CopyIn(ctx context.Context, hostPath, guestPath string, options CopyOptions) (*CopyResult, error) {
	top, err := os.Stat(hostPath)
	if err != nil {
		return nil, err
	}
	job, err := newCopyJob(hostPath, top, options)
	if err != nil {
		return nil, err
	}
	if found, err := f.Stat(ctx, guestPath); err == nil && found.IsDir() {
		guestPath += nameInside(filepath.Base(hostPath))
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := listHostTree(ctx, job, hostPath); err != nil {
		return nil, err
	}

	makeDirectory := func(ctx context.Context, entry copyEntry) error {
		err := f.Mkdir(ctx, guestPath+entry.path, 0o700)
		if errors.Is(err, fs.ErrExist) {
			if found, failure := f.Stat(ctx, guestPath+entry.path); failure == nil && found.IsDir() {
				return nil
			}
		}
		return err
	}
	copyFile := func(ctx context.Context, entry copyEntry) error {
		file, err := os.Open(hostPath + entry.path)
		if err != nil {
			return err
		}
		defer file.Close()
		attributes := WriteOptions{Mode: new(entry.info.Mode().Perm()), ModTime: entry.info.ModTime()}
		_, err = f.Write(ctx, guestPath+entry.path, io.TeeReader(file, job), attributes)
		return err
	}
	makeLink := func(ctx context.Context, entry copyEntry) error {
		target, err := os.Readlink(hostPath + entry.path)
		if err != nil {
			return err
		}
		return f.symlink(ctx, filepath.ToSlash(target), guestPath+entry.path, entry.info.ModTime())
	}
	finishDirectory := func(ctx context.Context, entry copyEntry) error {
		return f.setAttributes(ctx, guestPath+entry.path, wireMode(entry.info.Mode().Perm()), entry.info.ModTime())
	}
	return job.run(ctx, makeDirectory, copyFile, makeLink, finishDirectory)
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
