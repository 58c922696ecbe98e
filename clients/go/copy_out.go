package guestwire

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// CopyOut is like CopyIn, from the guest. Nothing that the guest sends can make it write outside the destination or
// through a link, or make a setuid program.
func (f Files) CopyOut(ctx context.Context, guestPath, hostPath string, options CopyOptions) (*CopyResult, error) {
	if hostPath == "" {
		return nil, invalid("hostPath", "is empty")
	}
	top, err := f.Stat(ctx, guestPath)
	if err != nil {
		return nil, err
	}
	job, err := newCopyJob(guestPath, top, options)
	if err != nil {
		return nil, err
	}
	if err := f.listGuestTree(ctx, job, guestPath); err != nil {
		return nil, err
	}
	parent, name := destinationOf(hostPath, path.Base(guestPath))
	root, err := os.OpenRoot(parent)
	if err != nil {
		return nil, err
	}
	defer root.Close()

	makeDirectory := func(_ context.Context, entry copyEntry) error {
		err := root.Mkdir(name+entry.path, 0o700)
		if errors.Is(err, fs.ErrExist) {
			if found, failure := root.Lstat(name + entry.path); failure == nil && found.IsDir() {
				return nil
			}
		}
		return err
	}
	setAttributes := func(path string, info fs.FileInfo) error {
		return cmp.Or(root.Chtimes(path, info.ModTime(), info.ModTime()), root.Chmod(path, info.Mode().Perm()))
	}
	copyFile := func(ctx context.Context, entry copyEntry) error {
		source, err := f.Open(ctx, guestPath+entry.path)
		if err != nil {
			return err
		}
		defer source.Close()
		return place(root, name+entry.path, func(draft string) error {
			file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if err != nil {
				return err
			}
			_, err = io.Copy(io.MultiWriter(file, job), source)
			return cmp.Or(err, file.Close(), setAttributes(draft, entry.info))
		})
	}
	makeLink := func(_ context.Context, entry copyEntry) error {
		target := entry.info.(*FileInfo).LinkTarget()
		return place(root, name+entry.path, func(draft string) error { return root.Symlink(target, draft) })
	}
	finishDirectory := func(_ context.Context, entry copyEntry) error { return setAttributes(name+entry.path, entry.info) }
	return job.run(ctx, makeDirectory, copyFile, makeLink, finishDirectory)
}

// destinationOf splits the copy's path into a directory that the caller vouches for, and a name in it.
func destinationOf(hostPath, sourceName string) (parent, name string) {
	if found, err := os.Stat(hostPath); err == nil && found.IsDir() {
		return hostPath, "." + nameInside(sourceName)
	}
	parent, name = filepath.Split(strings.TrimRight(filepath.ToSlash(hostPath), "/"))
	return cmp.Or(parent, "."), name
}

func (f Files) listGuestTree(ctx context.Context, job *copyJob, top string) error {
	var held heldEntries
	for index := 0; index < len(job.directories); index++ {
		parent := job.directories[index].path
		for info, err := range f.Entries(ctx, top+parent) {
			if err != nil {
				return err
			}
			name := info.Name()
			if name == "." || !filepath.IsLocal(name) || filepath.Base(name) != name {
				return brokenReply("it listed an entry named %.200q", name)
			}
			entry := copyEntry{parent + "/" + name, info}
			if err := held.add(info, entry.path, "copy the tree in parts"); err != nil {
				return err
			}
			job.add(top, entry)
		}
	}
	return nil
}

// place makes a file under a new name and renames it, which replaces a link and cannot replace a directory.
func place(root *os.Root, destination string, create func(draft string) error) error {
	draft := path.Dir(destination) + "/.guestwire-" + rand.Text()
	err := create(draft)
	if err == nil {
		err = root.Rename(draft, destination)
	}
	if err != nil {
		root.Remove(draft)
	}
	return err
}
