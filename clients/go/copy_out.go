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
	"regexp"
	"strings"
	"time"
)

var ownDescriptor = regexp.MustCompile(`^/(dev/std(out|err)$|(dev|proc/self)/fd/)`)

// CopyOut is like CopyIn, from the guest. Nothing that the guest sends can make it write outside the destination or
// through a link, or make a setuid program.
func (f Files) CopyOut(ctx context.Context, guestPath, hostPath string, options CopyOptions) (*CopyResult, error) {
	if hostPath == "" {
		return nil, invalid("hostPath", "is empty")
	}
	found, err := os.Stat(hostPath)
	if err == nil && !found.IsDir() && (!found.Mode().IsRegular() || ownDescriptor.MatchString(hostPath)) {
		return nil, invalid("hostPath", "is %q, which is neither a regular file nor a directory: use Open", hostPath)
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

	makeDirectory := func(_ context.Context, path string, mode fs.FileMode) (fs.FileInfo, error) {
		err := root.Mkdir(name+path, mode)
		if errors.Is(err, fs.ErrExist) {
			if found, failure := root.Lstat(name + path); failure == nil && found.IsDir() {
				return found, nil
			}
		}
		return nil, err
	}
	setMode := func(_ context.Context, path string, mode fs.FileMode) error { return root.Chmod(name+path, mode) }
	setTime := func(_ context.Context, path string, at time.Time) error { return root.Chtimes(name+path, at, at) }
	copyFile := func(ctx context.Context, entry copyEntry) error {
		source, err := f.Open(ctx, guestPath+entry.path)
		if err != nil {
			return err
		}
		defer source.Close()
		return placeFile(root, name+entry.path, entry, io.TeeReader(source, job))
	}
	// The link is made under a new name and renamed, which replaces a file or a link and cannot replace a directory.
	makeLink := func(_ context.Context, entry copyEntry) error {
		hidden := hiddenName(name + entry.path)
		if err := root.Symlink(entry.info.(*FileInfo).LinkTarget(), hidden); err != nil {
			return err
		}
		defer root.Remove(hidden)
		return root.Rename(hidden, name+entry.path)
	}
	return job.run(ctx, copyTarget{makeDirectory, setMode, setTime, copyFile, makeLink})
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

func hiddenName(beside string) string { return path.Dir(beside) + "/.guestwire-" + rand.Text() }
