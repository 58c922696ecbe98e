package treesync

// How two files are told apart.

import (
	"context"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"guestwire.example/guestwire/internal/tree"
)

const (
	// Not every client can set a time more exactly.
	timeTolerance = 2 * time.Microsecond
	// A file's time has the grain of the kernel's clock tick, which is shorter than this. An edit in the tick of the time
	// that was scanned leaves no trace, so the file is read only once that tick is over.
	tickMargin = 20 * time.Millisecond
)

// A doubt is a pair of files of one size, of which only the content can tell whether they differ.
type doubt struct{ source, existing tree.Entry }

// unchangedFiles are those of one folder that look unchanged, each as the source and as the destination has it.
type unchangedFiles struct {
	folder *folder
	pairs  [][2]*tree.Entry
}

func (p *plan) isUnchanged(source, existing *tree.Entry) bool {
	if source.Mode.Type() == fs.ModeSymlink {
		return existing.Mode.Type() == fs.ModeSymlink && source.Target == existing.Target
	}
	// A file's mode has no bits for its type, so equal modes mean that both are files.
	return source.Mode.IsRegular() && p.modeFor(*source) == existing.Mode && p.looksAlike(source, existing)
}

// looksAlike trusts equal times only where they are no accident. A time in whole seconds may have been made up by an
// archive or a build, and two files that were written in the same tick have the same time unless one has had it set.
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
		p.alike = append(p.alike, doubt{source, *existing})
	default:
		p.doubts = append(p.doubts, doubt{source, *existing})
	}
}

// planFile is for a file that both sides have.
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
		// Its other hard links, which may lie outside the destination, would change too. Only in a tree on the host
		// does new content alone part it from them.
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

// doubtRenamed puts a file that looks unchanged in doubt after all if one like it has left its place.
func (p *plan) doubtRenamed(ctx context.Context) error {
	for _, each := range p.alike {
		if p.departures.hasOneLike(&each.existing) {
			p.doubts = append(p.doubts, each)
		} else {
			p.planFile(each.source, each.existing, false)
		}
	}
	if len(p.departures) == 0 {
		return nil
	}
	for _, files := range p.passedOver {
		for _, pair := range files.pairs {
			if !p.departures.hasOneLike(pair[1]) {
				continue
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			if source := *pair[0]; !p.leavesOut(files.folder, &source) {
				source.Mode = p.modeFor(source)
				p.doubts = append(p.doubts, doubt{source, *pair[1]})
			}
		}
	}
	return nil
}

// settleDoubts compares checksums, on both sides at once. Once it returns, the source's files may be read.
func (p *plan) settleDoubts(ctx context.Context) error {
	if len(p.doubts)+len(p.files) > 0 {
		time.Sleep(tickMargin - time.Since(p.scannedAt))
	}
	paths := make([]string, len(p.doubts))
	for index, each := range p.doubts {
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
	for index, each := range p.doubts {
		p.planFile(each.source, each.existing, sources[index] == "" || sources[index] != existings[index])
	}
	return nil
}
