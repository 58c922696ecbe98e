// Package treesync makes one tree of files match another, from the host to the guest or the reverse. The guest is
// untrusted, so this package decides on the host what is ignored, sent and deleted.
//
// A pass ([Job.Pass]) has four steps:
//  1. Walk both trees. New files and files of another size are to be sent. Files with the same size and time are taken
//     to be unchanged. Files with the same size and another time are queued for a checksum.
//  2. Also queue the files that look unchanged but may have been replaced by a rename.
//  3. Compare the checksums. A file that differs is to be sent, and any other only has its mode and time corrected.
//  4. Apply the plan.
package treesync

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	"guestwire.example/guestwire/internal/tree"
)

// A System is the file system of the host or of the guest. Paths inside a tree have the form of [tree.Entry.Path].
type System interface {
	// Stat returns nil if nothing is at the path.
	Stat(ctx context.Context, path string, follow bool) (*tree.Entry, error)
	// Scan returns one listing for each folder.
	Scan(ctx context.Context, top Top, folders []string, withRules bool) ([]Listing, error)
	// Checksums returns one SHA-256 for each file, which is empty if it could not be read.
	Checksums(ctx context.Context, top Top, files []string) ([]string, error)

	// MakeAll makes a folder and its parents, unless it exists.
	MakeAll(ctx context.Context, path string, mode fs.FileMode) error
	// MakeFolders creates folders, which must all have the same depth.
	MakeFolders(ctx context.Context, top Top, folders []Change) error
	// Remove removes entries, which must all have the same depth. It is not recursive, and ignores missing entries.
	Remove(ctx context.Context, top Top, paths []string) error
	// SetAttributes sets modes and times. It ignores missing entries, and a refusal to set only the time.
	SetAttributes(ctx context.Context, top Top, changes []Change) error
}

// A Top is the root of one side of a sync: a folder, or a single file.
type Top struct {
	Path     string
	IsFolder bool
}

// A Listing holds a folder's entries and its ignore rules.
type Listing struct {
	Entries []tree.Entry
	// Rules has the lines of the repository's info/exclude if IsRepository, and then those of the folder's .gitignore.
	Rules        []byte
	IsRepository bool
	// Parents lists the folders from the repository's root down to the top's parent. It is set only for the top.
	Parents []Parent
	// Missing says that the folder is no longer there.
	Missing bool
}

// A Parent is a folder above the top: its ignore rules, and the name of its child that leads to the top.
type Parent struct {
	Rules []byte
	Child string
}

// A Change sets an entry's mode, its time or both. A nil or zero field leaves that attribute unchanged.
type Change struct {
	Path    string
	Mode    *fs.FileMode
	ModTime time.Time
}

// A Refusal says why a sync cannot be made. Code is one of the client's error codes.
type Refusal struct{ Code, Field, Path, Message string }

func (r *Refusal) Error() string { return r.Message }

func refuse(code, path, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Path: path, Message: fmt.Sprintf(format, args...)}
}

func invalid(field, format string, args ...any) *Refusal {
	return &Refusal{Code: "INVALID_ARGUMENT", Field: field, Message: field + " " + fmt.Sprintf(format, args...)}
}
