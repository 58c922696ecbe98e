package treesync

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/tables"
	"guestwire.example/guestwire/internal/tree"
)

// MaxPathBytes is the longest path or link target that is accepted from the guest.
const MaxPathBytes = 4096

// typeBits are the bits of st_mode that hold the file's type.
const typeBits = 0o170000

var modeOfType = map[uint16]fs.FileMode{0o100000: 0, 0o040000: fs.ModeDir, 0o120000: fs.ModeSymlink}

// IsName reports whether a name from the guest is a single file name.
func IsName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

// DecodeScan decodes one page of a folder's listing, whose names must all sort after previous. It returns an error that
// describes the fault if the guest has broken the format.
func DecodeScan(folder, previous string, part *pb.ScannedDirectory) ([]tree.Entry, error) {
	names, statuses, targets := string(part.Names), part.Statuses, part.LinkTargets
	entries := make([]tree.Entry, 0, len(statuses)/tables.ScannedStatusBytes)
	for ; len(statuses) >= tables.ScannedStatusBytes; statuses = statuses[tables.ScannedStatusBytes:] {
		name, rest, ended := strings.Cut(names, "\x00")
		if !ended || !IsName(name) || name <= previous || len(folder)+1+len(name) > MaxPathBytes {
			return nil, fmt.Errorf("it listed an entry named %.200q after %.200q", name, previous)
		}
		names, previous = rest, name
		order := binary.LittleEndian
		size := order.Uint64(statuses[tables.ScannedSizeAt:])
		seconds, nanos := order.Uint64(statuses[tables.ScannedSecondsAt:]), order.Uint32(statuses[tables.ScannedNanosAt:])
		mode, flags := order.Uint16(statuses[tables.ScannedModeAt:]), order.Uint16(statuses[tables.ScannedFlagsAt:])
		if size > math.MaxInt64 || nanos >= 1e9 {
			return nil, fmt.Errorf("it gave %.200q a size or time out of range", name)
		}
		kind, known := modeOfType[mode&typeBits]
		if !known {
			kind = fs.ModeIrregular
		}
		entry := tree.Entry{
			Path: folder + "/" + name, Mode: kind | tree.ModeOfBits(uint32(mode)), ModTime: time.Unix(int64(seconds), int64(nanos)),
			Sparse: flags&tables.ScannedSparse != 0, Stamped: flags&tables.ScannedStamped != 0, Shared: flags&tables.ScannedShared != 0,
		}
		switch kind {
		case 0:
			entry.Size = int64(size)
		case fs.ModeSymlink:
			if len(targets) > 0 {
				entry.Target, targets = string(targets[0]), targets[1:]
			}
			if entry.Target == "" || len(entry.Target) > MaxPathBytes || strings.Contains(entry.Target, "\x00") {
				return nil, fmt.Errorf("it gave the link %.200q no proper target", name)
			}
		}
		entries = append(entries, entry)
	}
	if len(names)+len(statuses)+len(targets) > 0 {
		return nil, errors.New("the names, statuses and link targets of a scan do not fit together")
	}
	return entries, nil
}
