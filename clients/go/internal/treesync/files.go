package treesync

// The tolerances for comparing file times.

import (
	"context"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"guestwire.example/guestwire/internal/tree"
)

const (
	// Times closer than this count as equal, because not every client can set a time more exactly.
	timeTolerance = 2 * time.Microsecond
	// tickMargin is longer than one tick of the coarse clock from which the kernel takes file times. An edit within the
	// tick of the scanned time does not change that time, so a file is read only once that tick is over.
	tickMargin = 20 * time.Millisecond
)

// A filePair is a file that has the same size on both sides.
type filePair struct{ source, existing tree.Entry }

// unchangedFiles lists the files of one folder that look unchanged, as pairs of the source's and destination's entries.
type unchangedFiles struct {
	folder *folder
	pairs  [][2]*tree.Entry
}

func (p *plan) isUnchanged(source, existing *tree.Entry) bool {
	if source.Mode.Type() == fs.ModeSymlink {
		return existing.Mode.Type() == fs.ModeSymlink && source.Target == existing.Target
	}
	// A regular file's mode has no type bits, so equal modes imply that the existing entry is a regular file too.
	return source.Mode.IsRegular() && p.modeFor(*source) == existing.Mode && p.looksAlike(source, existing)
}

// looksAlike reports whether equal sizes and times imply equal content. Two kinds of equal time prove nothing. A time
// of whole seconds was probably set by an archive or a build. And if neither file has had its time set explicitly, then
// two programs merely wrote in the same clock tick.
func (p *plan) looksAlike(source, existing *tree.Entry) bool {
	return !p.Checksum && source.Size == existing.Size && sameTime(source, existing) &&
		source.ModTime.Nanosecond() != 0 && (source.Stamped || existing.Stamped)
}

func sameTime(source, existing *tree.Entry) bool {
	return source.ModTime.Sub(existing.ModTime).Abs() < timeTolerance
}

func (p *plan) modeFor(source tree.Entry) fs.FileMode {
	if p.ToHost {
		return source.Mode.Perm()
	}
	return source.Mode & allBits
}

func (p *plan) compareFile(source tree.Entry, existing *tree.Entry) {
	source.Mode = p.modeFor(source)
	switch {
	case existing == nil:
		p.files = append(p.files, source)
	case source.Size != existing.Size:
		p.planFile(source, *existing, true)
	case p.looksAlike(&source, existing):
		p.alike = append(p.alike, filePair{source, *existing})
	default:
		p.needChecksum = append(p.needChecksum, filePair{source, *existing})
	}
}

// planFile plans for a file that both sides have. differs says whether the content must be sent.
func (p *plan) planFile(source, existing tree.Entry, differs bool) {
	change := Change{Path: source.Path}
	if source.Mode != existing.Mode {
		change.Mode = &source.Mode
	}
	if !differs && !sameTime(&source, &existing) {
		change.ModTime = source.ModTime
	}
	switch changes := change.Mode != nil || !change.ModTime.IsZero(); {
	case existing.Shared && (changes || differs && !(p.ToHost && p.to.IsFolder)):
		// Changing the file in place would also change its other hard links, which may lie outside the destination. So
		// remove it and send it again. New content alone needs no removal in a tree on the host, where PlaceFile
		// replaces the file anyway.
		p.removals.unshared, differs = append(p.removals.unshared, source.Path), true
	case changes:
		p.attributes = append(p.attributes, change)
		if !differs {
			p.updated = append(p.updated, source.Path)
		}
	}
	if differs {
		p.files = append(p.files, source)
	}
}

// checkForRenames queues a checksum for each file that looks unchanged but may have been replaced by a rename.
func (p *plan) checkForRenames(ctx context.Context) error {
	for _, each := range p.alike {
		if p.renameCandidates.matches(&each.existing) {
			p.needChecksum = append(p.needChecksum, each)
		} else {
			p.planFile(each.source, each.existing, false)
		}
	}
	if len(p.renameCandidates) == 0 {
		return nil
	}
	for _, files := range p.passedOver {
		for _, pair := range files.pairs {
			if !p.renameCandidates.matches(pair[1]) {
				continue
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			if source := *pair[0]; !p.leavesOut(files.folder, &source) {
				source.Mode = p.modeFor(source)
				p.needChecksum = append(p.needChecksum, filePair{source, *pair[1]})
			}
		}
	}
	return nil
}

// compareChecksums hashes the queued files on both sides at once, and plans for each. It first waits out tickMargin, so
// the source's files are safe to read once it returns.
func (p *plan) compareChecksums(ctx context.Context) error {
	if len(p.needChecksum)+len(p.files) > 0 {
		time.Sleep(tickMargin - time.Since(p.scannedAt))
	}
	paths := make([]string, len(p.needChecksum))
	for index, each := range p.needChecksum {
		paths[index] = each.source.Path
	}
	var sources, existings []string
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		sources, err = p.From.Checksums(ctx, p.from, paths)
		return err
	})
	group.Go(func() (err error) {
		existings, err = p.To.Checksums(ctx, p.to, paths)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	for index, each := range p.needChecksum {
		p.planFile(each.source, each.existing, sources[index] == "" || sources[index] != existings[index])
	}
	return nil
}
