package treesync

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

// A plan is what one pass is to do. Its lists are in the order of depth.
type plan struct {
	Job
	from, to Top
	excludes rules
	// fileName is the source's last part, if that is a single file.
	fileName  string
	scannedAt time.Time

	// missingTop has the whole path of a folder that must be made, with its parents, before all else.
	missingTop   *Change
	removals     removals
	newFolders   []Change
	attributes   []Change
	files, links []tree.Entry
	doubts       []doubt
	// alike has files that look the same but may need another mode, and passedOver those that need nothing. Only the
	// whole walk shows which of them a rename may have replaced.
	alike      []doubt
	passedOver []unchangedFiles
	departures departures
	// locked has the present mode of each folder in which its owner may not make changes.
	locked map[string]fs.FileMode
	// finalModes are given to folders once they are full.
	finalModes map[string]fs.FileMode

	updated, skipped, leftOut []string
}

// A folder is one that is yet to be compared.
type folder struct {
	path string
	// source and existing are nil on the side that does not have it.
	source, existing *tree.Entry
	// Both rules are those of its parent until it has been scanned.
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

// scan lists both sides at once. A side that does not have a folder gives the zero listing for it.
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
		// A repository that only the destination has holds history that nothing could bring back.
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
		// Most entries are unchanged, and that is far cheaper to find out than what the rules say.
		if other != nil && p.isUnchanged(entry, other) {
			if kind == 0 {
				unchanged.pairs = append(unchanged.pairs, [2]*tree.Entry{entry, other})
			}
			continue
		}
		if other != nil {
			p.departures.note(other, entry)
		}
		// Rules can be long, so one folder may take a while.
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
		p.departures.note(extra, nil)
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
	// A new folder is open to its owner until it is full.
	if wanted&ownerMayDoAll != ownerMayDoAll {
		p.finalModes[f.path] = wanted
	}
	if mode := new(wanted | ownerMayDoAll); f.path == "" {
		p.missingTop = &Change{Path: p.to.Path, Mode: mode}
	} else {
		p.newFolders, p.updated = append(p.newFolders, Change{Path: f.path, Mode: mode}), append(p.updated, f.path)
	}
}
