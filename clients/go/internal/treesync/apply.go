package treesync

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"guestwire.example/guestwire/internal/tree"
)

// restoreWait is how long restoring the folders' modes may take after the sync has failed or was cancelled.
const restoreWait = 30 * time.Second

// apply carries out the plan, and returns the files that Send skipped. The order is:
// 1. Unlock the folders in which something will change: give their owner full access.
// 2. Remove entries, deepest first.
// 3. Create folders, shallowest first.
// 4. Set the modes and times of existing files, and then send the content.
// 5. Give the folders their final modes, deepest first. This step runs even after a failure.
func (p *plan) apply(ctx context.Context) (dropped map[string]error, err error) {
	removed := append(p.removals.deleted(), p.removals.unshared...)
	if top := p.missingTop; top != nil {
		if err := p.To.MakeAll(ctx, top.Path, *top.Mode); err != nil {
			return nil, err
		}
	}
	// pending holds the folders not yet created. Their paths must not get a mode, since chmod would follow a link
	// there.
	pending := map[string]bool{}
	for _, folder := range p.newFolders {
		pending[folder.Path] = true
	}
	defer func() { err = cmp.Or(err, p.finishFolders(ctx, err != nil, pending)) }()
	p.unlockFolders(ctx, removed)

	for _, paths := range slices.Backward(byDepth(removed, func(path string) string { return path })) {
		if err := p.To.Remove(ctx, p.to, paths); err != nil {
			return nil, err
		}
		for _, path := range paths {
			if !pending[path] {
				delete(p.finalModes, path)
			}
		}
	}
	for _, folders := range byDepth(p.newFolders, pathOf) {
		if err := p.To.MakeFolders(ctx, p.to, folders); err != nil {
			return nil, err
		}
		for _, folder := range folders {
			delete(pending, folder.Path)
		}
	}
	if len(p.attributes) > 0 {
		if err := p.To.SetAttributes(ctx, p.to, p.attributes); err != nil {
			return nil, err
		}
	}
	if len(p.files)+len(p.links) == 0 {
		return nil, nil
	}
	return p.Send(ctx, p.from, p.to, p.files, p.links)
}

// unlockFolders gives the owner full access to each read-only folder in which something will change. finishFolders
// restores the modes.
func (p *plan) unlockFolders(ctx context.Context, removed []string) {
	touch := func(path string) {
		parent := tree.Parent(path)
		mode, locked := p.locked[parent]
		if !locked {
			return
		}
		delete(p.locked, parent)
		// Ignore a failure. If the user does not own the folder, the change itself either succeeds or reports the
		// problem.
		if p.To.SetAttributes(ctx, p.to, []Change{{Path: parent, Mode: new(mode | ownerMayDoAll)}}) != nil {
			return
		}
		if _, changes := p.finalModes[parent]; !changes {
			p.finalModes[parent] = mode
		}
	}
	for _, path := range removed {
		touch(path)
	}
	for _, folder := range p.newFolders {
		touch(folder.Path)
	}
	for _, entry := range slices.Concat(p.files, p.links) {
		touch(entry.Path)
	}
}

// finishFolders gives the folders their final modes, deepest first. It skips the folders that were never created.
func (p *plan) finishFolders(ctx context.Context, failed bool, pending map[string]bool) error {
	if failed || ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), restoreWait)
		defer cancel()
	}
	var changes []Change
	for path, mode := range p.finalModes {
		if !pending[path] {
			changes = append(changes, Change{Path: path, Mode: &mode})
		}
	}
	var first error
	for _, level := range slices.Backward(byDepth(changes, pathOf)) {
		first = cmp.Or(first, p.To.SetAttributes(ctx, p.to, level))
	}
	return first
}

func pathOf(change Change) string { return change.Path }

// byDepth groups items by the depth of their paths, the shallowest first. No group is empty.
func byDepth[Item any](items []Item, path func(Item) string) (levels [][]Item) {
	for _, item := range items {
		depth := strings.Count(path(item), "/")
		for len(levels) <= depth {
			levels = append(levels, nil)
		}
		levels[depth] = append(levels[depth], item)
	}
	return slices.DeleteFunc(levels, func(level []Item) bool { return level == nil })
}
