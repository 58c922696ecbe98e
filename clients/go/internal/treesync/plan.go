package treesync

// This file walks both trees together, one level at a time, and works out what a pass must do. It changes nothing, and
// does not enter the folders that the source ignores. files.go decides for each file whether it has changed.

import (
	"context"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"guestwire.example/guestwire/internal/tree"
)

const (
	ownerMayDoAll fs.FileMode = 0o700
	setIDBits                 = fs.ModeSetuid | fs.ModeSetgid
	allBits                   = fs.ModePerm | fs.ModeSticky | setIDBits
)

// A plan lists the changes that one pass will make. Its lists are ordered by depth, shallowest first.
type plan struct {
	Job
	from, to Top
	excludes rules
	// fileName is the source's name, if the source is a single file.
	fileName  string
	scannedAt time.Time

	// missingTop is a folder to create first, with its parents. Its Path is a full path, not one inside the tree.
	missingTop   *Change
	removals     removals
	newFolders   []Change
	attributes   []Change
	files, links []tree.Entry
	needChecksum []filePair
	// alike holds the files that look the same but may need another mode, and passedOver those that seem to need
	// nothing. Both are kept for checkForRenames, which needs the whole walk to be finished.
	alike            []filePair
	passedOver       []unchangedFiles
	renameCandidates renameCandidates
	// locked holds the current mode of each destination folder to which its owner lacks full access.
	locked map[string]fs.FileMode
	// finalModes holds the modes to give to folders after they have been filled.
	finalModes map[string]fs.FileMode

	updated, skipped, leftOut []string
}

// A folder is a path that the walk has yet to visit. It may exist on either side or on both.
type folder struct {
	path string
	// source and existing are the folder's entries in the source and the destination, or nil where it is absent.
	source, existing *tree.Entry
	// These are the ignore rules of the folder's parent, until compareFolder adds the folder's own.
	sourceRules, existingRules rules
}

func (p *plan) compareTrees(ctx context.Context, source tree.Entry, existing *tree.Entry) error {
	if existing != nil && !existing.Mode.IsDir() {
		return refuse("ALREADY_EXISTS", p.to.Path, "%q is not a directory, and the source is: remove it first", p.to.Path)
	}
	for level := []*folder{{source: &source, existing: existing}}; len(level) > 0; {
		sources, existings, err := p.scan(ctx, level)
		if err != nil {
			return err
		}
		var next []*folder
		for _, each := range level {
			if sources[each].Missing && each.path == "" {
				return refuse("NOT_FOUND", p.Source, "%q vanished during the sync", p.Source)
			}
			// A folder that has vanished from the source is left for the next pass.
			if sources[each].Missing {
				continue
			}
			below, err := p.compareFolder(ctx, each, sources[each], existings[each])
			if err != nil {
				return err
			}
			next = append(next, below...)
		}
		level = next
	}
	return nil
}

// scan lists one level's folders on both sides at once. A folder that a side lacks maps to the zero Listing.
func (p *plan) scan(ctx context.Context, level []*folder) (sources, existings map[*folder]Listing, err error) {
	group, ctx := errgroup.WithContext(ctx)
	scanSide := func(system System, top Top, has func(*folder) bool) map[*folder]Listing {
		var folders []*folder
		var paths []string
		for _, each := range level {
			if has(each) {
				folders, paths = append(folders, each), append(paths, each.path)
			}
		}
		found := make(map[*folder]Listing, len(folders))
		group.Go(func() error {
			listings, err := system.Scan(ctx, top, paths, p.Gitignore)
			for index, listing := range listings {
				found[folders[index]] = listing
			}
			return err
		})
		return found
	}
	sources = scanSide(p.From, p.from, func(f *folder) bool { return f.source != nil })
	existings = scanSide(p.To, p.to, func(f *folder) bool { return f.existing != nil })
	defer p.noteScan()
	return sources, existings, group.Wait()
}

func (p *plan) noteScan() { p.scannedAt = time.Now() }

// compareFolder plans for a folder and its entries, and returns the folders below it that are to be compared next.
func (p *plan) compareFolder(ctx context.Context, f *folder, source, existing Listing) (below []*folder, err error) {
	p.compareFolderModes(f)
	if p.Gitignore {
		f.sourceRules, f.existingRules = f.sourceRules.enter(f.path, source), f.existingRules.enter(f.path, existing)
	}
	descend := func(path string, source, existing *tree.Entry) {
		below = append(below, &folder{path, source, existing, f.sourceRules, f.existingRules})
	}
	remove := func(entry *tree.Entry) error {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		// Never delete a repository that only the destination has, since its history could not be recovered.
		case tree.Name(entry.Path) == gitFolder || p.leavesOut(f, entry):
			return p.removals.protect(entry.Path, false)
		case f.existingRules.ignores(entry.Path, entry.Mode.IsDir()):
			return p.removals.protect(entry.Path, true)
		}
		if p.removals.add(entry.Path); entry.Mode.IsDir() {
			descend(entry.Path, nil, entry)
		}
		return nil
	}

	unmatched := make(map[string]*tree.Entry, len(existing.Entries))
	for index := range existing.Entries {
		unmatched[existing.Entries[index].Path] = &existing.Entries[index]
	}
	unchanged := unchangedFiles{f, make([][2]*tree.Entry, 0, min(len(source.Entries), len(existing.Entries)))}
	for index := range source.Entries {
		entry := &source.Entries[index]
		other, kind := unmatched[entry.Path], entry.Mode.Type()
		delete(unmatched, entry.Path)
		// Test this first. Most entries are unchanged, and the test is far cheaper than evaluating the ignore rules.
		if other != nil && p.isUnchanged(entry, other) {
			if kind == 0 {
				unchanged.pairs = append(unchanged.pairs, [2]*tree.Entry{entry, other})
			}
			continue
		}
		if other != nil {
			p.renameCandidates.add(other, entry)
		}
		// Check for cancellation here, since long ignore rules can make a single folder slow.
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if p.leavesOut(f, entry) {
			if kind == fs.ModeDir {
				p.leftOut = append(p.leftOut, entry.Path)
			}
			continue
		}
		if kind != 0 && kind != fs.ModeDir && kind != fs.ModeSymlink {
			p.skipped = append(p.skipped, entry.Path)
			continue
		}
		if other != nil && other.Mode.Type() != kind {
			p.removals.require(entry.Path)
			if err := remove(other); err != nil {
				return nil, err
			}
			other = nil
		}
		switch kind {
		case fs.ModeDir:
			descend(entry.Path, entry, other)
		case fs.ModeSymlink:
			p.links = append(p.links, *entry)
		default:
			p.compareFile(*entry, other)
		}
	}
	p.passedOver = append(p.passedOver, unchanged)
	for _, extra := range unmatched {
		p.renameCandidates.add(extra, nil)
	}
	if !p.Delete && f.source == nil && len(existing.Entries) > 0 {
		return nil, refuse("INVALID_STATE", f.path[1:], "%.500q has another type in the source, and replacing it would delete "+
			"what it holds: remove it from the destination, or sync with Delete", f.path[1:])
	}
	if !p.Delete {
		return below, nil
	}
	for _, entry := range existing.Entries {
		if extra := unmatched[entry.Path]; extra != nil {
			if err := remove(extra); err != nil {
				return nil, err
			}
		}
	}
	return below, nil
}

func (p *plan) leavesOut(f *folder, entry *tree.Entry) bool {
	return p.excludes.matches(entry.Path, entry.Mode.IsDir()) || f.sourceRules.ignores(entry.Path, entry.Mode.IsDir())
}

func (p *plan) compareFolderModes(f *folder) {
	if f.existing != nil && f.existing.Mode&ownerMayDoAll != ownerMayDoAll {
		p.locked[f.path] = f.existing.Mode & allBits
	}
	if f.source == nil {
		return
	}
	wanted := f.source.Mode & allBits &^ setIDBits
	if f.existing != nil {
		if wanted |= f.existing.Mode & setIDBits; f.path != "" && wanted != f.existing.Mode&allBits {
			p.finalModes[f.path], p.updated = wanted, append(p.updated, f.path)
		}
		return
	}
	// A new folder gives its owner full access until it has been filled.
	if wanted&ownerMayDoAll != ownerMayDoAll {
		p.finalModes[f.path] = wanted
	}
	if mode := new(wanted | ownerMayDoAll); f.path == "" {
		p.missingTop = &Change{Path: p.to.Path, Mode: mode}
	} else {
		p.newFolders, p.updated = append(p.newFolders, Change{Path: f.path, Mode: mode}), append(p.updated, f.path)
	}
}
