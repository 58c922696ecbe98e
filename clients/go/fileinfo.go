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

// Name is the last part of the path, and need not be UTF-8.
func (i *FileInfo) Name() string { return cmp.Or(string(i.message.NameBytes), i.message.Name) }

// Size says nothing of the content of a file in /proc or /sys.
func (i *FileInfo) Size() int64 { return int64(min(i.message.Size, math.MaxInt64)) }

// Mode has the file's type and permissions.
func (i *FileInfo) Mode() fs.FileMode {
	mode, known := modeOfType[i.message.Type]
	if !known {
		mode = fs.ModeIrregular
	}
	return mode | tree.ModeOfBits(i.message.Mode)
}

// ModTime is when the content last changed.
func (i *FileInfo) ModTime() time.Time { return toTime(i.message.ModifiedAt) }

// IsDir reports whether it is a directory.
func (i *FileInfo) IsDir() bool { return i.message.Type == pb.FileType_FILE_TYPE_DIRECTORY }

// Owner returns the ids of the file's user and group.
func (i *FileInfo) Owner() (uid, gid uint32) { return i.message.Uid, i.message.Gid }

// LinkTarget is what a symbolic link holds.
func (i *FileInfo) LinkTarget() string {
	return cmp.Or(string(i.message.LinkTargetBytes), i.message.LinkTarget)
}

// Version stands for a regular file's content, for IfVersion. Stat, Open, Write and Edit give it, and a listing does not.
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
