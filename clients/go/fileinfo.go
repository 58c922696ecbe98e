package guestwire

import (
	"cmp"
	"io/fs"
	"math"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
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

var specialModeBits = map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}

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
	for flag, bit := range specialModeBits {
		if i.message.Mode&bit != 0 {
			mode |= flag
		}
	}
	return mode | fs.FileMode(i.message.Mode).Perm()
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

func wireMode(mode fs.FileMode) *uint32 {
	bits := uint32(mode.Perm())
	for flag, bit := range specialModeBits {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return &bits
}
