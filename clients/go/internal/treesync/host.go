package treesync

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"guestwire.example/guestwire/internal/hostfs"
	"guestwire.example/guestwire/internal/tree"
)

// Host is the [System] of this machine.
type Host struct{}

func (Host) Stat(_ context.Context, path string, follow bool) (*tree.Entry, error) {
	stat := os.Lstat
	if follow {
		stat = os.Stat
	}
	info, err := stat(path)
	if hostfs.IsMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	entry, err := hostfs.Describe(path, "", info)
	return &entry, err
}

func (Host) Scan(ctx context.Context, top Top, folders []string, withRules bool) ([]Listing, error) {
	return inParallel(ctx, folders, func(folder string) (listing Listing, err error) {
		if listing.Entries, err = hostfs.List(top.Path, folder); hostfs.IsMissing(err) {
			return Listing{Missing: true}, nil
		} else if err != nil || !withRules {
			return listing, err
		}
		has := func(name string) bool {
			return slices.ContainsFunc(listing.Entries, func(entry tree.Entry) bool { return tree.Name(entry.Path) == name })
		}
		if listing.IsRepository = has(gitFolder); listing.IsRepository || has(ignoreFile) {
			listing.Rules, err = rulesIn(top.Path+folder, listing.IsRepository)
		}
		if err == nil && folder == "" && !listing.IsRepository {
			listing.Parents, err = parentsOf(top.Path)
		}
		return listing, err
	})
}

func (Host) Checksums(ctx context.Context, top Top, files []string) ([]string, error) {
	return inParallel(ctx, files, func(path string) (string, error) {
		source, err := hostfs.OpenSource(top.Path + path)
		if err != nil {
			return "", nil
		}
		defer source.Close()
		defer context.AfterFunc(ctx, func() { source.Close() })()
		hash := sha256.New()
		if _, err := io.Copy(hash, source); err != nil {
			return "", ctx.Err()
		}
		return string(hash.Sum(nil)), nil
	})
}

func (Host) MakeAll(_ context.Context, path string, mode fs.FileMode) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

func (Host) MakeFolders(ctx context.Context, top Top, folders []Change) error {
	return inside(ctx, top, folders, func(to hostfs.Destination, folder Change) error {
		path := to.Name + folder.Path
		if err := to.Root.Mkdir(path, folder.Mode.Perm()); err != nil {
			return err
		}
		// Undo the umask, but keep a setgid bit that the folder has inherited from its parent.
		made, err := to.Root.Lstat(path)
		if err != nil || made.Mode()&allBits&^setIDBits == *folder.Mode {
			return err
		}
		return to.Root.Chmod(path, *folder.Mode|made.Mode()&setIDBits)
	})
}

func (Host) Remove(ctx context.Context, top Top, paths []string) error {
	return inside(ctx, top, paths, func(to hostfs.Destination, path string) error {
		return unlessMissing(to.Root.Remove(to.Name + path))
	})
}

func (Host) SetAttributes(ctx context.Context, top Top, changes []Change) error {
	return inside(ctx, top, changes, func(to hostfs.Destination, change Change) (err error) {
		if change.Mode != nil {
			err = to.Root.Chmod(to.Name+change.Path, *change.Mode)
		}
		if err == nil && !change.ModTime.IsZero() {
			if err = to.Root.Chtimes(to.Name+change.Path, time.Time{}, change.ModTime); errors.Is(err, fs.ErrPermission) {
				return nil
			}
		}
		return unlessMissing(err)
	})
}

// OpenOnHost opens the tree for writing, such that no path can lead out of it.
func (t Top) OpenOnHost() (hostfs.Destination, error) {
	if t.IsFolder {
		return hostfs.OpenInside(t.Path)
	}
	return hostfs.OpenAt(t.Path)
}

func inside[Item any](ctx context.Context, top Top, items []Item, change func(hostfs.Destination, Item) error) error {
	to, err := top.OpenOnHost()
	if err != nil {
		return err
	}
	defer to.Root.Close()
	for _, item := range items {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := change(to, item); err != nil {
			return err
		}
	}
	return nil
}

func inParallel[Result any](caller context.Context, paths []string, work func(path string) (Result, error)) ([]Result, error) {
	results := make([]Result, len(paths))
	group, ctx := errgroup.WithContext(caller)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for index := 0; index < len(paths) && ctx.Err() == nil; index++ {
		path, result := paths[index], &results[index]
		group.Go(func() (err error) {
			*result, err = work(path)
			return err
		})
	}
	return results, cmp.Or(group.Wait(), caller.Err())
}

func unlessMissing(err error) error {
	if hostfs.IsMissing(err) {
		return nil
	}
	return err
}
