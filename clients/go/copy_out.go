package guestwire

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"time"

	"guestwire.example/guestwire/internal/hostfs"
)

var ownDescriptor = regexp.MustCompile(`^/(dev/std(out|err)$|(dev|proc/self)/fd/)`)

// CopyOut copies a file or a directory from the guest to the host, under the same rules as [Files.CopyIn]. Nothing that
// the guest sends can make it write outside the destination, write through a link, or create a setuid program.
func (f Files) CopyOut(ctx context.Context, guestPath, hostPath string, options CopyOptions) (*CopyResult, error) {
	if hostPath == "" {
		return nil, invalid("hostPath", "is empty")
	}
	found, err := os.Stat(hostPath)
	if err == nil && !found.IsDir() && (!found.Mode().IsRegular() || ownDescriptor.MatchString(hostPath)) {
		return nil, invalid("hostPath", "is %q, which is neither a regular file nor a directory: use Open", hostPath)
	}
	if options.Glob {
		return f.copyMatchesOut(ctx, guestPath, hostPath, options)
	}
	return f.copyOut(ctx, []string{guestPath}, hostPath, options)
}

// copyOut lists all of its sources before it copies any.
func (f Files) copyOut(ctx context.Context, sources []string, hostPath string, options CopyOptions) (result *CopyResult, err error) {
	meter, jobs := &copyMeter{options: options}, make([]*copyJob, len(sources))
	var held heldEntries
	for index, source := range sources {
		top, err := f.Stat(ctx, source)
		if err != nil {
			return nil, err
		}
		if jobs[index], err = newCopyJob(source, top.entryAt(""), meter); err != nil {
			return nil, err
		}
		if err := f.listGuestTree(ctx, jobs[index], source, &held); err != nil {
			return nil, err
		}
	}
	for index, source := range sources {
		if result, err = f.runCopyOut(ctx, jobs[index], source, hostPath); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (f Files) runCopyOut(ctx context.Context, job *copyJob, guestPath, hostPath string) (*CopyResult, error) {
	to, err := openDestination(hostPath, path.Base(guestPath))
	if err != nil {
		return nil, err
	}
	root, name := to.Root, to.Name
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
	fill := func(ctx context.Context) error { return job.transfer(f, guestPath).out(ctx, to, job.files, job.links) }
	return job.run(ctx, copyTarget{makeDirectory, setMode, setTime, fill})
}

// openDestination opens the place to copy to. If hostPath is a directory, that is sourceName inside it.
func openDestination(hostPath, sourceName string) (hostfs.Destination, error) {
	if found, err := os.Stat(hostPath); err != nil || !found.IsDir() {
		return hostfs.OpenAt(hostPath)
	}
	to, err := hostfs.OpenInside(hostPath)
	to.Name += nameInside(sourceName)
	return to, err
}

func (f Files) listGuestTree(ctx context.Context, job *copyJob, top string, held *heldEntries) error {
	for index := 0; index < len(job.directories); index++ {
		parent := job.directories[index].Path
		for info, err := range f.Entries(ctx, top+parent) {
			if err != nil {
				return err
			}
			name := info.Name()
			if !hostfs.IsPlainName(name) {
				return brokenReply("it listed an entry named %.200q", name)
			}
			entry := info.entryAt(parent + "/" + name)
			if err := held.add(info, entry.Path, "copy the tree in parts"); err != nil {
				return err
			}
			job.add(top, entry)
		}
	}
	return nil
}
