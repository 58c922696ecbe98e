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
	// After a change in the guest, the next pass starts once nothing has changed for quietTime, or after maxQuietWait.
	quietTime    = 50 * time.Millisecond
	maxQuietWait = 500 * time.Millisecond
	// A watch excludes at most this many ignored directories. A change in any other only causes a needless pass.
	maxWatchExcludes = 64
)

var specialInGlob = regexp.MustCompile(`[\\*?\[\]{},!]`)

// KeepInSync runs [Files.Sync] once, and again whenever the source changes. It yields the first result, and then one
// result for each later change, until the loop is left or the context is done. It syncs only while the loop is waiting
// for the next result. The iteration ends after an error.
//
// A source in the guest is watched. A source on the host is polled ten times a second, or less often if it is large.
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
	// watch is set if the source is in the guest. It skips the paths that match excludes.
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
		// The source is missing. A build may remove its output directory and create it again, so keep trying.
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
			// The set of ignored directories has changed. Replace the watch, and run a pass to cover what it may have
			// missed.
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

// awaitChangeInGuest waits for a change and then for a pause. It discards the events, since a pass compares everything.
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
