package treesync

import "guestwire.example/guestwire/internal/tree"

// renameCandidates finds files that look unchanged but may have been replaced by a rename.
//
// A rename keeps a file's size and time, and the files of one git clone often share their time. So after "mv a b" in
// the source, b can have the same size and time as the destination's old b. To catch that, this set records the size
// and time of each destination file that the source has removed or changed, such as a. Any other file with that size
// and time must be compared by checksum.
type renameCandidates map[sizeAndTime]bool

type sizeAndTime struct{ size, milliseconds int64 }

// add records the destination's file, unless the source's entry at that path (nil if none) has the same size and time.
func (r renameCandidates) add(existing, source *tree.Entry) {
	if !existing.Mode.IsRegular() || existing.Size == 0 {
		return
	}
	if source != nil && source.Mode.IsRegular() && source.Size == existing.Size && sameTime(source, existing) {
		return
	}
	r[sizeAndTime{existing.Size, existing.ModTime.Add(-timeTolerance).UnixMilli()}] = true
	r[sizeAndTime{existing.Size, existing.ModTime.Add(timeTolerance).UnixMilli()}] = true
}

func (r renameCandidates) matches(existing *tree.Entry) bool {
	return r[sizeAndTime{existing.Size, existing.ModTime.UnixMilli()}]
}
