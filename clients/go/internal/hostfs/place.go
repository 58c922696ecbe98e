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

// PlaceFile puts a file on the host. Its content is first written whole under a hidden name. That draft is given the old
// file's owner, mode and extended attributes, and then its name. Where that would change more than the content, or on a
// system other than Linux, the content is copied into the old file instead, as cp does.
func (d Destination) PlaceFile(entry tree.Entry, content io.Reader) error {
	root, path := d.Root, d.Name+entry.Path
	old, err := root.Lstat(path)
	if err != nil || !old.Mode().IsRegular() {
		old = nil
	}
	// A file's other hard links are parted from it in a tree, where the guest chooses the names and those links may lie
	// outside the destination. So are those of a read-only file, which is an entry of a shared store, such as git's.
	mayOverwrite := old != nil && (linkCount(old) == 1 || entry.Path == "" && old.Mode()&anyoneMayWrite != 0)
	hidden := hiddenName(path)
	draft, err := root.OpenFile(hidden, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	elsewhere := mayOverwrite && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS))
	if elsewhere {
		draft, err = os.CreateTemp("", ".guestwire-")
	}
	if err != nil {
		return err
	}
	if elsewhere {
		defer os.Remove(draft.Name())
	}
	defer root.Remove(hidden)
	defer draft.Close()

	sparse := entry.Sparse
	size, err := io.Copy(&fileWriter{file: draft, sparse: sparse}, content)
	if err = cmp.Or(err, draft.Truncate(size)); err != nil {
		return err
	}
	modified := entry.ModTime
	copyInto := func(draft *os.File) (replace bool, err error) {
		if replace, err = overwrite(root, path, old, io.NewSectionReader(draft, 0, size), sparse); err == nil {
			// Only its owner may set a file's time.
			root.Chtimes(path, modified, modified)
		}
		return replace, err
	}
	mode, alike := entry.Mode.Perm(), old == nil
	if old != nil && !elsewhere {
		mode, alike = imitate(root, path, old, draft)
	}
	if mayOverwrite && (!alike || linkCount(old) > 1) {
		if replace, err := copyInto(draft); !replace || elsewhere {
			return err
		}
	}
	if err := cmp.Or(draft.Chmod(mode), draft.Close(), root.Chtimes(hidden, modified, modified)); err != nil {
		return err
	}
	// A mount point is EBUSY.
	if err := root.Rename(hidden, path); !mayOverwrite || !errors.Is(err, syscall.EBUSY) {
		return err
	}
	if draft, err = root.Open(hidden); err != nil {
		return err
	}
	defer draft.Close()
	_, err = copyInto(draft)
	return err
}

func hiddenName(beside string) string { return path.Dir(beside) + "/.guestwire-" + rand.Text() }

// imitate makes a draft like the old file, and returns the mode that it is to have. If it cannot be made just alike,
// that mode leaves it no more open to the group than the old file is.
func imitate(root *os.Root, path string, old fs.FileInfo, draft *os.File) (mode fs.FileMode, alike bool) {
	uid, gid := ownerOf(old)
	sameGroup, sameOwner := draft.Chown(-1, gid) == nil, draft.Chown(uid, -1) == nil
	sameAttributes := copyExtendedAttributes(root, path, draft) == nil
	// Under Linux's ACLs the group's bits are the most that any entry allows, which may be more than the group has.
	if mode = old.Mode().Perm(); !sameGroup || !sameAttributes && runtime.GOOS == "linux" {
		mode &^= 0o070
	}
	// The draft of a mount point is opened again, so its owner must be able to read it.
	return mode, sameGroup && sameOwner && sameAttributes && mode&ownerMayRead != 0
}

// overwrite copies a whole content into a file, and no context stops it half way. After a failure the file has its old
// content, unless replace is set: then it is a running program, which nobody may write, or its old content is gone.
func overwrite(root *os.Root, path string, old fs.FileInfo, content *io.SectionReader, sparse bool) (replace bool, err error) {
	// A read-only file of the user's own, as an earlier copy leaves, is writable for as long as it takes to open it.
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
	// The guest's content must not run with the rights of the file's owner.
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
		// Not every system can make a hole in a file, other than by cutting it short.
		if overlap = size; file.Truncate(0) != nil {
			return true, fs.ErrInvalid
		}
	}
	// What lies past the old end goes first, so that a full disk leaves the old content.
	if err := copyRange(overlap, size); err != nil {
		file.Truncate(overlap)
		return false, err
	}
	err = cmp.Or(copyRange(0, overlap), file.Truncate(size), file.Close())
	return err != nil, err
}

// A fileWriter writes from an offset. If sparse, it leaves out each block of zeros, so the size must be set afterwards.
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
