package guestwire

import (
	"context"
	"errors"
	"io"
	"iter"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"guestwire.example/guestwire/internal/treesync"
)

const (
	// After a change in the guest, the next pass waits for this much quiet, but no longer than maxQuietWait.
	quietTime    = 50 * time.Millisecond
	maxQuietWait = 500 * time.Millisecond
	// How many ignored directories a watch is told to leave out. Changes in others only cause a pass that does nothing.
	maxWatchExcludes = 64
)

var specialInGlob = regexp.MustCompile(`[\\*?\[\]{},!]`)

// KeepInSync is like Sync, and goes on. It yields the first sync, and then one for each later change, until the loop is
// left or the context is done. It works only while the loop waits for it. An error is its last pair.
//
// A source in the guest is watched. One on the host is polled ten times a second, or less often if the tree is large.
func (f Files) KeepInSync(ctx context.Context, source, destination string, options SyncOptions) iter.Seq2[*SyncResult, error] {
	return func(yield func(*SyncResult, error) bool) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		life := f.channel.life
		defer context.AfterFunc(life, func() { cancel(context.Cause(life)) })()
		keeper := &syncKeeper{files: f, source: source, destination: destination, options: options}
		defer keeper.unwatch()
		if err := keeper.run(ctx, func(result *SyncResult) bool { return yield(result, nil) }); err != nil {
			yield(nil, syncError(ctx, err))
		}
	}
}

type syncKeeper struct {
	files               Files
	source, destination string
	options             SyncOptions
	// watch is on a source in the guest, and leaves out what excludes matches.
	watch    *Watch
	excludes []string
}

func (k *syncKeeper) run(ctx context.Context, yield func(*SyncResult) bool) error {
	if k.options.DryRun {
		return invalid("DryRun", "needs Sync: a sync that changes nothing cannot keep anything in sync")
	}
	if k.options.Direction == SyncOut {
		if err := k.beginWatching(ctx); err != nil {
			return err
		}
	}
	for first := true; ; first = false {
		host, outcome := new(treesync.PolledHost), treesync.NewOutcome()
		job, err := k.files.syncJob(k.source, k.destination, k.options, host)
		if err == nil {
			err = job.Pass(ctx, outcome)
		}
		// A build may remove its directory and make it anew.
		if !first && err != nil && errors.Is(syncError(ctx, err), ErrNotFound) {
			if err = sleep(ctx, maxQuietWait); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		changed := len(outcome.Sent)+len(outcome.Updated)+len(outcome.Deleted) > 0
		if (first || changed) && !yield(syncResult(outcome)) {
			return nil
		}
		switch {
		case outcome.Unsettled != nil:
			err = sleep(ctx, pollPause)
		case k.watch == nil:
			host.AwaitChange(ctx)
			err = ctx.Err()
		case !slices.Equal(k.excludes, watchExcludes(outcome.LeftOut)):
			// The next pass finds what has changed in a directory that was not watched so far.
			err = k.watchWithout(ctx, outcome.LeftOut)
		default:
			err = k.awaitChangeInGuest(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// beginWatching first learns what is ignored, so that a directory such as node_modules is never watched.
func (k *syncKeeper) beginWatching(ctx context.Context) error {
	job, err := k.files.syncJob(k.source, k.destination, k.options, treesync.Host{})
	if err != nil {
		return err
	}
	leftOut, err := job.LeftOut(ctx)
	if err != nil {
		return err
	}
	return k.watchWithout(ctx, leftOut)
}

func (k *syncKeeper) watchWithout(ctx context.Context, leftOut []string) (err error) {
	k.unwatch()
	k.excludes = watchExcludes(leftOut)
	k.watch, err = k.files.Watch(ctx, k.source, WatchOptions{Recursive: true, Exclude: k.excludes})
	return err
}

func (k *syncKeeper) unwatch() {
	if k.watch != nil {
		k.watch.Close()
	}
}

func watchExcludes(leftOut []string) (globs []string) {
	for _, path := range leftOut {
		if utf8.ValidString(path) && len(globs) < maxWatchExcludes {
			globs = append(globs, specialInGlob.ReplaceAllString(path, `\$0`)+"/")
		}
	}
	return globs
}

// awaitChangeInGuest drops the events, since the next pass looks at everything.
func (k *syncKeeper) awaitChangeInGuest(ctx context.Context) error {
	if _, err := k.watch.Next(ctx); err == io.EOF {
		return k.files.channel.closedByCaller()
	} else if err != nil {
		return err
	}
	for begun, quiet := time.Now(), false; !quiet && time.Since(begun) < maxQuietWait; quiet = len(k.watch.pending) == 0 {
		if err := k.watch.fetch(ctx, quietTime); err != nil {
			return err
		}
	}
	k.watch.pending = nil
	return nil
}
