package treesync

import "guestwire.example/guestwire/internal/tree"

// departures has the sizes and times of the destination's files that the source no longer has at their paths. A rename
// keeps both, and the files of one git clone share their times. So such a file may now lie in the place of another, and
// look just like it.
type departures map[sizeAndTime]bool

type sizeAndTime struct{ size, milliseconds int64 }

// note takes what the destination has at a path, and what the source has there, or nil.
func (d departures) note(existing, source *tree.Entry) {
	if !existing.Mode.IsRegular() || existing.Size == 0 {
		return
	}
	if source != nil && source.Mode.IsRegular() && source.Size == existing.Size && sameTime(source, existing) {
		return
	}
	d[sizeAndTime{existing.Size, existing.ModTime.Add(-timeTolerance).UnixMilli()}] = true
	d[sizeAndTime{existing.Size, existing.ModTime.Add(timeTolerance).UnixMilli()}] = true
}

func (d departures) hasOneLike(existing *tree.Entry) bool {
	return d[sizeAndTime{existing.Size, existing.ModTime.UnixMilli()}]
}
