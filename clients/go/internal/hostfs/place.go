package hostfs

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"syscall"

	"guestwire.example/guestwire/internal/tree"
)

const (
	blockBytes     = 4096
	ownerMayRead   = 0o400
	anyoneMayWrite = 0o222
)

var zeroBlock [blockBytes]byte

// PlaceFile writes a file on the host so that a failed copy leaves the old content.
//
// The content first goes into a temporary file with a hidden name. That file gets the old file's owner, mode and
// extended attributes, and is then renamed over it.
//
// Sometimes a rename would change more than the content: the metadata cannot be reproduced (as on any system but
// Linux), the file has other hard links or is a mount point, or its directory is read-only. The temporary file is then
// copied into the old file instead, as cp does.
func (d Destination) PlaceFile(entry tree.Entry, content io.Reader) error {
	root, path := d.Root, d.Name+entry.Path
	old, err := root.Lstat(path)
	if err != nil || !old.Mode().IsRegular() {
		old = nil
	}
	// A file with other hard links is normally overwritten in place, but is replaced in two cases. Inside a tree, the
	// guest chooses the names, and the other links may lie outside the destination. And a read-only file is probably an
	// object in a shared store, such as git's.
	mayOverwrite := old != nil && (linkCount(old) == 1 || entry.Path == "" && old.Mode()&anyoneMayWrite != 0)
	hidden := hiddenName(path)
	temp, err := root.OpenFile(hidden, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	elsewhere := mayOverwrite && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS))
	if elsewhere {
		temp, err = os.CreateTemp("", ".guestwire-")
	}
	if err != nil {
		return err
	}
	if elsewhere {
		defer os.Remove(temp.Name())
	}
	defer root.Remove(hidden)
	defer temp.Close()

	sparse := entry.Sparse
	size, err := io.Copy(&fileWriter{file: temp, sparse: sparse}, content)
	if err = cmp.Or(err, temp.Truncate(size)); err != nil {
		return err
	}
	modified := entry.ModTime
	copyInto := func(temp *os.File) (replace bool, err error) {
		if replace, err = overwrite(root, path, old, io.NewSectionReader(temp, 0, size), sparse); err == nil {
			// Ignore a failure, since only a file's owner may set its time.
			root.Chtimes(path, modified, modified)
		}
		return replace, err
	}
	mode, sameMetadata := entry.Mode.Perm(), old == nil
	if old != nil && !elsewhere {
		mode, sameMetadata = copyMetadata(root, path, old, temp)
	}
	if mayOverwrite && (!sameMetadata || linkCount(old) > 1) {
		if replace, err := copyInto(temp); !replace || elsewhere {
			return err
		}
	}
	if err := cmp.Or(temp.Chmod(mode), temp.Close(), root.Chtimes(hidden, modified, modified)); err != nil {
		return err
	}
	// Renaming onto a mount point fails with EBUSY. The file is then overwritten in place.
	if err := root.Rename(hidden, path); !mayOverwrite || !errors.Is(err, syscall.EBUSY) {
		return err
	}
	if temp, err = root.Open(hidden); err != nil {
		return err
	}
	defer temp.Close()
	_, err = copyInto(temp)
	return err
}

func hiddenName(beside string) string { return path.Dir(beside) + "/.guestwire-" + rand.Text() }

// copyMetadata gives temp the old file's owner, group and attributes, and returns the mode that temp should get. If
// they cannot all be reproduced, that mode grants the group no more access than the old file did.
func copyMetadata(root *os.Root, path string, old fs.FileInfo, temp *os.File) (mode fs.FileMode, sameMetadata bool) {
	uid, gid := ownerOf(old)
	sameGroup, sameOwner := temp.Chown(-1, gid) == nil, temp.Chown(uid, -1) == nil
	sameAttributes := copyExtendedAttributes(root, path, temp) == nil
	// With a Linux ACL, the group bits are the ACL's mask, which may allow more than the owning group really has.
	if mode = old.Mode().Perm(); !sameGroup || !sameAttributes && runtime.GOOS == "linux" {
		mode &^= 0o070
	}
	// The owner must be able to read the temporary file, since it is reopened if the destination is a mount point.
	return mode, sameGroup && sameOwner && sameAttributes && mode&ownerMayRead != 0
}

// overwrite copies content into an existing file, and cannot be cancelled halfway. After a failure the old content is
// intact, unless replace is true. The caller should then rename the temporary file over it instead: the old file is a
// running program, which cannot be written, or it has been replaced, or its content is already damaged.
func overwrite(root *os.Root, path string, old fs.FileInfo, content *io.SectionReader, sparse bool) (replace bool, err error) {
	// If the file is read-only, as after an earlier copy, make it writable just for the open.
	unlocked := old.Mode()&tree.OwnerMayWrite == 0 && root.Chmod(path, old.Mode()|tree.OwnerMayWrite) == nil
	file, err := root.OpenFile(path, os.O_WRONLY, 0)
	if unlocked {
		root.Chmod(path, old.Mode())
	}
	if err != nil {
		return errors.Is(err, syscall.ETXTBSY), err
	}
	defer file.Close()
	now, err := file.Stat()
	if err != nil || !os.SameFile(now, old) {
		return err == nil, cmp.Or(err, fs.ErrExist)
	}
	// Clear setuid and setgid first, so that content from the guest cannot run with the rights of the file's owner.
	if old.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		file.Chmod(old.Mode().Perm())
	}
	copyRange := func(start, end int64) error {
		_, err := io.Copy(&fileWriter{file, start, sparse}, io.NewSectionReader(content, start, end-start))
		return err
	}
	size := content.Size()
	overlap := min(now.Size(), size)
	if sparse {
		// Not every system can punch holes, so a sparse file is emptied and then written sparsely.
		if overlap = size; file.Truncate(0) != nil {
			return true, fs.ErrInvalid
		}
	}
	// Write the part beyond the old end of the file first, so that a full disk leaves the old content intact.
	if err := copyRange(overlap, size); err != nil {
		file.Truncate(overlap)
		return false, err
	}
	err = cmp.Or(copyRange(0, overlap), file.Truncate(size), file.Close())
	return err != nil, err
}

// A fileWriter writes from an offset. If sparse is set, it skips each block of zeros, and the caller must set the
// file's size afterwards.
type fileWriter struct {
	file   *os.File
	offset int64
	sparse bool
}

func (w *fileWriter) Write(data []byte) (int, error) {
	start := 0
	flush := func(end int) error {
		_, err := w.file.WriteAt(data[start:end], w.offset+int64(start))
		return err
	}
	for at := 0; w.sparse && at < len(data); {
		end := min(len(data), at+blockBytes-int((w.offset+int64(at))%blockBytes))
		if bytes.Equal(data[at:end], zeroBlock[:end-at]) {
			if err := flush(at); err != nil {
				return start, err
			}
			start = end
		}
		at = end
	}
	if err := flush(len(data)); err != nil {
		return start, err
	}
	w.offset += int64(len(data))
	return len(data), nil
}
