package treesync

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"guestwire.example/guestwire/internal/tree"
)

// A Job says what to sync.
type Job struct {
	From, To            System
	Source, Destination string
	// ToHost says that the destination is the host, where files never get the setuid or setgid bit.
	ToHost                              bool
	Gitignore, Delete, DryRun, Checksum bool
	Exclude                             []string
	// Send copies the files and then the links. It returns the paths that it skipped, mapped to nil if the file has
	// vanished, or to the error if the file changed while it was read.
	Send func(ctx context.Context, from, to Top, files, links []tree.Entry) (dropped map[string]error, err error)
}

// An Outcome accumulates the changes of one or more passes. Its paths are relative to the top, with no leading slash.
type Outcome struct {
	// Sent maps each file or link that was sent to its size.
	Sent                      map[string]int64
	Updated, Deleted, Skipped map[string]bool
	// LeftOut lists the source's ignored or excluded folders as of the last pass, shallowest first.
	LeftOut []string
	// Unsettled is the error of a file that changed while the last pass read it. It means that another pass is needed.
	Unsettled error
}

// NewOutcome returns an empty Outcome.
func NewOutcome() *Outcome {
	return &Outcome{Sent: map[string]int64{}, Updated: map[string]bool{}, Deleted: map[string]bool{}, Skipped: map[string]bool{}}
}

// Pass syncs once, and adds what it did to the outcome.
func (j Job) Pass(ctx context.Context, outcome *Outcome) error {
	p, err := j.makePlan(ctx)
	if err != nil {
		return err
	}
	if err := p.checkForRenames(ctx); err != nil {
		return err
	}
	if err := p.compareChecksums(ctx); err != nil {
		return err
	}
	var dropped map[string]error
	if !j.DryRun {
		if dropped, err = p.apply(ctx); err != nil {
			return err
		}
	}
	p.report(outcome, dropped)
	return nil
}

// LeftOut returns the source's ignored or excluded folders, without changing anything.
func (j Job) LeftOut(ctx context.Context) ([]string, error) {
	p, err := j.makePlan(ctx)
	if err != nil {
		return nil, err
	}
	return p.leftOut, nil
}

func (j Job) makePlan(ctx context.Context) (*plan, error) {
	excludes, err := excluding(j.Exclude)
	switch {
	case err != nil:
		return nil, err
	case j.Source == "":
		return nil, invalid("source", "is empty")
	case j.Destination == "":
		return nil, invalid("destination", "is empty")
	}
	source, err := j.From.Stat(ctx, j.Source, true)
	switch {
	case err != nil:
		return nil, err
	case source == nil:
		return nil, refuse("NOT_FOUND", j.Source, "there is no %q to sync from", j.Source)
	case !source.Mode.IsDir() && !source.Mode.IsRegular():
		return nil, invalid("source", "is %q, which is neither a regular file nor a directory", j.Source)
	}
	existing, err := j.To.Stat(ctx, j.Destination, true)
	if err != nil {
		return nil, err
	}
	isFolder := source.Mode.IsDir()
	p := &plan{
		Job: j, from: Top{j.Source, isFolder}, to: Top{j.Destination, isFolder}, excludes: excludes,
		removals: removals{required: map[string]bool{}, staying: map[string]bool{}},
		locked:   map[string]fs.FileMode{}, finalModes: map[string]fs.FileMode{}, renameCandidates: renameCandidates{},
	}
	if isFolder {
		return p, p.compareTrees(ctx, *source, existing)
	}
	return p, p.compareOneFile(ctx, *source, existing)
}

func (p *plan) compareOneFile(ctx context.Context, source tree.Entry, existing *tree.Entry) error {
	if p.ToHost {
		p.fileName, p.to.Path = path.Base(p.Source), filepath.ToSlash(p.Destination)
	} else {
		p.fileName = filepath.Base(p.Source)
	}
	if existing != nil && existing.Mode.IsDir() || strings.HasSuffix(p.to.Path, "/") {
		p.to.Path = strings.TrimRight(p.to.Path, "/") + "/" + p.fileName
	}
	existing, err := p.To.Stat(ctx, p.to.Path, false)
	switch {
	case err != nil:
		return err
	case existing == nil:
		if parent, _ := path.Split(p.to.Path); parent != "" {
			p.missingTop = &Change{Path: parent, Mode: new(fs.FileMode(0o755))}
		}
	case existing.Mode.Type() == fs.ModeSymlink:
		p.removals.add("")
		existing = nil
	case !existing.Mode.IsRegular():
		return refuse("ALREADY_EXISTS", p.to.Path, "%q is neither a file nor a link, and the source is a file: remove it first", p.to.Path)
	}
	p.noteScan()
	p.compareFile(source, existing)
	return nil
}

func (p *plan) report(outcome *Outcome, dropped map[string]error) {
	name := func(path string) string {
		if path == "" {
			return p.fileName
		}
		return path[1:]
	}
	for _, path := range p.updated {
		outcome.Updated[name(path)] = true
	}
	for _, entry := range slices.Concat(p.files, p.links) {
		if _, left := dropped[entry.Path]; !left {
			outcome.Sent[name(entry.Path)] = entry.Size
		}
	}
	maps.DeleteFunc(outcome.Updated, func(path string, _ bool) bool {
		_, sent := outcome.Sent[path]
		return sent
	})
	for _, path := range p.removals.deleted() {
		outcome.Deleted[name(path)] = true
	}
	for _, path := range p.skipped {
		outcome.Skipped[name(path)] = true
	}
	outcome.LeftOut, outcome.Unsettled = p.leftOut, nil
	for _, err := range dropped {
		if err != nil {
			outcome.Unsettled = err
		}
	}
}
