// Package tree describes the entries of a tree of files, on the host or in the guest.
package tree

import (
	"io/fs"
	"strings"
	"time"
)

// OwnerMayWrite is the mode bit that lets a file's owner write to it.
const OwnerMayWrite fs.FileMode = 0o200

// An Entry is a file, a directory or a link.
type Entry struct {
	// Path is empty for the top of the tree, and otherwise of the form "/a/b". It need not be UTF-8.
	Path    string
	Mode    fs.FileMode
	Size    int64
	ModTime time.Time
	// Target is the path that a symbolic link points to.
	Target string
	// Sparse is true for a file with holes.
	Sparse bool
	// Stamped is true if the ctime differs from ModTime, as it does after ModTime was set explicitly.
	Stamped bool

	// ChangeTime is the ctime, which no program can set back. It is known only on the host.
	ChangeTime time.Time
	// Shared is true for a file that has other hard links.
	Shared bool
}

// Parent returns the path of the directory that holds an entry below the top.
func Parent(path string) string { return path[:max(0, strings.LastIndexByte(path, '/'))] }

// Name returns the last part of an entry's path.
func Name(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

var specialBits = map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}

// ModeOfBits converts the low 12 bits of a Linux mode to an fs.FileMode.
func ModeOfBits(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	if bits&0o7000 == 0 {
		return mode
	}
	for flag, bit := range specialBits {
		if bits&bit != 0 {
			mode |= flag
		}
	}
	return mode
}

// BitsOfMode is the reverse of ModeOfBits.
func BitsOfMode(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for flag, bit := range specialBits {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}
