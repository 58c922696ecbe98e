package guestwire

import (
	"cmp"
	"io/fs"
	"math"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/tree"
)

var modeOfType = map[pb.FileType]fs.FileMode{
	pb.FileType_FILE_TYPE_FILE:             0,
	pb.FileType_FILE_TYPE_DIRECTORY:        fs.ModeDir,
	pb.FileType_FILE_TYPE_SYMLINK:          fs.ModeSymlink,
	pb.FileType_FILE_TYPE_FIFO:             fs.ModeNamedPipe,
	pb.FileType_FILE_TYPE_SOCKET:           fs.ModeSocket,
	pb.FileType_FILE_TYPE_CHARACTER_DEVICE: fs.ModeDevice | fs.ModeCharDevice,
	pb.FileType_FILE_TYPE_BLOCK_DEVICE:     fs.ModeDevice,
}

// A FileInfo describes a file in the guest. It is an [fs.FileInfo].
type FileInfo struct {
	message *pb.FileInfo
	version string
}

// Name returns the last part of the path, which may not be valid UTF-8.
func (i *FileInfo) Name() string { return cmp.Or(string(i.message.NameBytes), i.message.Name) }

// Size returns the size in bytes. For a file in /proc or /sys, it is unrelated to the length of the content.
func (i *FileInfo) Size() int64 { return int64(min(i.message.Size, math.MaxInt64)) }

// Mode returns the file's type and permission bits.
func (i *FileInfo) Mode() fs.FileMode {
	mode, known := modeOfType[i.message.Type]
	if !known {
		mode = fs.ModeIrregular
	}
	return mode | tree.ModeOfBits(i.message.Mode)
}

// ModTime returns the time at which the content last changed.
func (i *FileInfo) ModTime() time.Time { return toTime(i.message.ModifiedAt) }

// IsDir reports whether it is a directory.
func (i *FileInfo) IsDir() bool { return i.message.Type == pb.FileType_FILE_TYPE_DIRECTORY }

// Owner returns the ids of the file's user and group.
func (i *FileInfo) Owner() (uid, gid uint32) { return i.message.Uid, i.message.Gid }

// LinkTarget returns the path that a symbolic link points to, or "" for any other file.
func (i *FileInfo) LinkTarget() string {
	return cmp.Or(string(i.message.LinkTargetBytes), i.message.LinkTarget)
}

// Version returns an opaque value that changes whenever a regular file does. Pass it as IfVersion to make a write or an
// edit conditional. It is set by Stat, Open, Write and Edit, and is empty in a listing.
func (i *FileInfo) Version() string { return i.version }

// Sys returns the generated [*pb.FileInfo].
func (i *FileInfo) Sys() any { return i.message }

func (i *FileInfo) String() string { return fs.FormatFileInfo(i) }

func fileIn(response interface{ GetFile() *pb.FileInfo }, err error) (*FileInfo, error) {
	if err != nil {
		return nil, err
	}
	if response.GetFile() == nil {
		return nil, brokenReply("its answer does not describe the file")
	}
	info := &FileInfo{message: response.GetFile()}
	if versioned, ok := response.(interface{ GetVersion() string }); ok {
		info.version = versioned.GetVersion()
	}
	return info, nil
}

// entryAt describes the file as the entry at a path in a tree.
func (i *FileInfo) entryAt(path string) tree.Entry {
	entry := tree.Entry{Path: path, Mode: i.Mode(), ModTime: i.ModTime(), Target: i.LinkTarget(), Sparse: i.message.Sparse}
	if entry.Mode.IsRegular() {
		entry.Size = i.Size()
	}
	return entry
}

func wireMode(mode fs.FileMode) *uint32 { return new(tree.BitsOfMode(mode)) }
