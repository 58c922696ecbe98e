package treesync

import (
	"context"
	"hash/maphash"
	"time"

	"guestwire.example/guestwire/internal/tree"
)

const (
	minPollInterval = 100 * time.Millisecond
	// The interval grows with the tree, so that polling takes at most about 1/pollShare of the time.
	pollShare = 10
)

var fingerprintSeed = maphash.MakeSeed()

// A PolledHost is the host as the source of one pass. It remembers what that pass saw, and can then poll until any of
// it changes. Polling is portable, and also works on a mounted file system that sends no events.
type PolledHost struct {
	Host
	top Top
	// folders are those that the pass entered, and prints has a fingerprint for each.
	folders   []string
	prints    []uint64
	topPrint  uint64
	withRules bool
}

func (h *PolledHost) Stat(ctx context.Context, path string, follow bool) (*tree.Entry, error) {
	entry, err := h.Host.Stat(ctx, path, follow)
	if entry != nil {
		h.top, h.topPrint = Top{path, entry.Mode.IsDir()}, fingerprint(*entry)
	}
	return entry, err
}

func (h *PolledHost) Scan(ctx context.Context, top Top, folders []string, withRules bool) ([]Listing, error) {
	listings, err := h.Host.Scan(ctx, top, folders, withRules)
	h.withRules = withRules
	for index, listing := range listings {
		h.folders, h.prints = append(h.folders, folders[index]), append(h.prints, fingerprintOfFolder(listing))
	}
	return listings, err
}

// AwaitChange returns once something has changed since the pass saw it, or the context is done.
func (h *PolledHost) AwaitChange(ctx context.Context) {
	for interval := minPollInterval; ; {
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
		begun := time.Now()
		if h.changed(ctx) {
			return
		}
		interval = max(minPollInterval, pollShare*time.Since(begun))
	}
}

// changed reports whether the tree has changed. A failure counts as a change, so that the next pass reports it.
func (h *PolledHost) changed(ctx context.Context) bool {
	if top, _ := h.Host.Stat(ctx, h.top.Path, true); top == nil || fingerprint(*top) != h.topPrint {
		return true
	}
	listings, err := h.Host.Scan(ctx, h.top, h.folders, h.withRules)
	for index, listing := range listings {
		if fingerprintOfFolder(listing) != h.prints[index] {
			return true
		}
	}
	return err != nil
}

// fingerprintOfFolder covers the rules too, since some of them come from files outside the tree.
func fingerprintOfFolder(listing Listing) uint64 {
	var hash maphash.Hash
	hash.SetSeed(fingerprintSeed)
	maphash.WriteComparable(&hash, fingerprint(listing.Entries...))
	maphash.WriteComparable(&hash, string(listing.Rules))
	for _, parent := range listing.Parents {
		maphash.WriteComparable(&hash, [2]string{parent.Child, string(parent.Rules)})
	}
	return hash.Sum64()
}

func fingerprint(entries ...tree.Entry) uint64 {
	var hash maphash.Hash
	hash.SetSeed(fingerprintSeed)
	for _, entry := range entries {
		maphash.WriteComparable(&hash, [2]string{entry.Path, entry.Target})
		maphash.WriteComparable(&hash, entry.Mode)
		// Leave out a folder's times, since they also change when an ignored file in it does.
		if !entry.Mode.IsDir() {
			maphash.WriteComparable(&hash, [3]int64{entry.Size, entry.ModTime.UnixNano(), entry.ChangeTime.UnixNano()})
		}
	}
	return hash.Sum64()
}
