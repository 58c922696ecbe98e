// Package hostfs reads and writes the host's files for copying and syncing. It writes only through an [os.Root], since
// the guest chooses the names.
package hostfs

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"guestwire.example/guestwire/internal/tree"
)

// Describe builds the entry for a path inside the tree at top.
func Describe(top, path string, info fs.FileInfo) (entry tree.Entry, err error) {
	entry = tree.Entry{Path: path, Mode: info.Mode(), ModTime: info.ModTime(), ChangeTime: changeTime(info)}
	switch info.Mode().Type() {
	case 0:
		entry.Size, entry.Sparse = info.Size(), allocatedBytes(info) < info.Size()
		entry.Stamped, entry.Shared = !entry.ChangeTime.Equal(entry.ModTime), linkCount(info) > 1
	case fs.ModeSymlink:
		entry.Target, err = os.Readlink(top + path)
		entry.Target = filepath.ToSlash(entry.Target)
	}
	return entry, err
}

// List returns a directory's entries, sorted by name. It skips an entry that vanishes during the listing.
func List(top, directory string) ([]tree.Entry, error) {
	names, err := os.ReadDir(top + directory)
	if err != nil {
		return nil, err
	}
	entries := make([]tree.Entry, 0, len(names))
	for _, name := range names {
		var entry tree.Entry
		info, err := name.Info()
		if err == nil {
			entry, err = Describe(top, directory+"/"+name.Name(), info)
		}
		if err == nil {
			entries = append(entries, entry)
		} else if !IsMissing(err) {
			return nil, err
		}
	}
	return entries, nil
}

// IsMissing reports whether an error says that nothing is at a path.
func IsMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// IsPlainName reports whether a name from the guest is a single file name on this host, and not a path or a device.
func IsPlainName(name string) bool {
	return name != "." && filepath.IsLocal(name) && filepath.Base(name) == name
}

// A Destination is the top of a tree to write: the entry Name inside Root, a directory that the caller chose.
type Destination struct {
	Root *os.Root
	Name string
}

// OpenInside returns a Destination whose top is the directory itself.
func OpenInside(directory string) (Destination, error) {
	root, err := os.OpenRoot(directory)
	return Destination{root, "."}, err
}

// OpenAt returns a Destination whose top is the last part of path. That part need not exist.
func OpenAt(path string) (Destination, error) {
	parent, name := filepath.Split(strings.TrimRight(filepath.ToSlash(path), "/"))
	root, err := os.OpenRoot(cmp.Or(parent, "."))
	return Destination{root, name}, err
}

// PlaceLink creates a link under a hidden name and renames it, which replaces a file or a link but never a directory.
func (d Destination) PlaceLink(entry tree.Entry) error {
	hidden := hiddenName(d.Name + entry.Path)
	if err := d.Root.Symlink(entry.Target, hidden); err != nil {
		return err
	}
	defer d.Root.Remove(hidden)
	return d.Root.Rename(hidden, d.Name+entry.Path)
}
