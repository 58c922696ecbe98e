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

// Describe makes the entry at a path inside the tree at top.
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

// List returns a directory's entries in the order of their names. It leaves out one that vanishes meanwhile.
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

// IsPlainName reports whether a name from the guest is that of one entry on this host, and no path or device.
func IsPlainName(name string) bool {
	return name != "." && filepath.IsLocal(name) && filepath.Base(name) == name
}

// A Destination is the top of a tree that is written: a Name in a directory that the caller vouches for.
type Destination struct {
	Root *os.Root
	Name string
}

// OpenInside makes a directory itself the top.
func OpenInside(directory string) (Destination, error) {
	root, err := os.OpenRoot(directory)
	return Destination{root, "."}, err
}

// OpenAt makes the last part of a path the top, which need not exist.
func OpenAt(path string) (Destination, error) {
	parent, name := filepath.Split(strings.TrimRight(filepath.ToSlash(path), "/"))
	root, err := os.OpenRoot(cmp.Or(parent, "."))
	return Destination{root, name}, err
}

// PlaceLink makes a link under a new name and renames it, which replaces a file or a link but never a directory.
func (d Destination) PlaceLink(entry tree.Entry) error {
	hidden := hiddenName(d.Name + entry.Path)
	if err := d.Root.Symlink(entry.Target, hidden); err != nil {
		return err
	}
	defer d.Root.Remove(hidden)
	return d.Root.Rename(hidden, d.Name+entry.Path)
}
