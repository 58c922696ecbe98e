// Package treesync makes one tree of files like another, whichever of them is the guest's. It first plans, by comparing
// both a level at a time, and then applies the plan. All that is ignored, sent or deleted is decided here on the host.
package treesync

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	"guestwire.example/guestwire/internal/tree"
)

// A System is the host's files or the guest's. Paths inside a tree are those of [tree.Entry].
type System interface {
	// Stat returns nil if nothing is at the path.
	Stat(ctx context.Context, path string, follow bool) (*tree.Entry, error)
	// Scan returns one listing for each folder.
	Scan(ctx context.Context, top Top, folders []string, withRules bool) ([]Listing, error)
	// Checksums returns one SHA-256 for each file, which is empty if it could not be read.
	Checksums(ctx context.Context, top Top, files []string) ([]string, error)

	// MakeAll makes a folder and its parents, unless it exists.
	MakeAll(ctx context.Context, path string, mode fs.FileMode) error
	// MakeFolders takes folders of one depth.
	MakeFolders(ctx context.Context, top Top, folders []Change) error
	// Remove takes entries of one depth. It removes no content with a folder, and passes over what is missing.
	Remove(ctx context.Context, top Top, paths []string) error
	// SetAttributes passes over what is missing, and over a time alone that the user may not set.
	SetAttributes(ctx context.Context, top Top, changes []Change) error
}

// A Top is a whole tree, or one file.
type Top struct {
	Path     string
	IsFolder bool
}

// A Listing is what a folder holds.
type Listing struct {
	Entries []tree.Entry
	// Rules has the lines of the repository's info/exclude if IsRepository, and then those of the folder's .gitignore.
	Rules        []byte
	IsRepository bool
	// Parents is set for a top inside a repository, and goes from the repository's root down.
	Parents []Parent
	// Missing says that the folder is no longer there.
	Missing bool
}

// A Parent is a folder above the top. Child is the name in it that leads there.
type Parent struct {
	Rules []byte
	Child string
}

// A Change gives an entry a mode, a time or both. What is nil or zero stays as it is.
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
