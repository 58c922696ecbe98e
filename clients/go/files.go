package guestwire

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"io/fs"
	"iter"
	"time"

	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	maxReadFileBytes  = 256 << 20
	directoryPageSize = 5000
	// The memory that one listing or copy may spend on the guest's entries. It allows about a million of them.
	maxEntriesBytes = 512 << 20
	entryBytes      = 400
)

// Files reads and changes files in the guest. Its methods are named after those of package os. A relative path starts
// at the workspace, and no umask applies to a mode. Every call continues after a lost connection, and a change that has
// to be retried is never applied twice.
type Files struct {
	channel *channel
	user    string
}

// As returns a Files that acts with a user's permissions, and creates files owned by that user. The user is a name or
// uid, with an optional ":group".
func (f Files) As(user string) Files { return Files{f.channel, user} }

// ReadFile returns the content of a file of up to 256 MiB. For a larger file, use [Files.Open].
func (f Files) ReadFile(ctx context.Context, path string) ([]byte, error) {
	return f.readRange(ctx, path, 0, -1)
}

func (f Files) readRange(ctx context.Context, path string, offset, length int64) ([]byte, error) {
	file, err := f.OpenRange(ctx, path, offset, length)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var content bytes.Buffer
	if length < 0 {
		content.Grow(int(min(file.info.Size(), maxReadFileBytes)) + bytes.MinRead)
	}
	if _, err := io.CopyN(&content, file, maxReadFileBytes+1); err != io.EOF {
		if err == nil {
			err = newError(ErrQuotaExceeded, "%q has over %d bytes: use Open", path, maxReadFileBytes)
		}
		return nil, err
	}
	return content.Bytes(), nil
}

// WriteFile writes data to a file and gives the file this mode. See [Files.Write] for the guarantees.
func (f Files) WriteFile(ctx context.Context, path string, data []byte, mode fs.FileMode) error {
	_, err := f.Write(ctx, path, bytes.NewReader(data), WriteOptions{Mode: &mode})
	return err
}

// Stat describes a file, and follows a symbolic link.
func (f Files) Stat(ctx context.Context, path string) (*FileInfo, error) {
	return f.stat(ctx, path, &pb.StatRequest{User: f.user})
}

// Lstat is like Stat, but describes a symbolic link itself.
func (f Files) Lstat(ctx context.Context, path string) (*FileInfo, error) {
	return f.stat(ctx, path, &pb.StatRequest{User: f.user, NoFollow: true})
}

func (f Files) stat(ctx context.Context, path string, request *pb.StatRequest) (*FileInfo, error) {
	request.Path, request.PathBytes = textOrBytes(path)
	return fileIn(call(ctx, f.channel, f.channel.files.Stat, request, callOptions{}))
}

// ReadDir returns a directory's entries, sorted by name, without following symbolic links among them. It fails with
// [ErrQuotaExceeded] beyond about a million entries.
func (f Files) ReadDir(ctx context.Context, path string) (entries []*FileInfo, err error) {
	var held heldEntries
	for entry, err := range f.Entries(ctx, path) {
		if err == nil {
			err = held.add(entry, "", "use Entries")
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// Entries yields the entries of a directory of any size, sorted by name. The iteration ends after an error.
func (f Files) Entries(ctx context.Context, path string) iter.Seq2[*FileInfo, error] {
	return paged(maxEmptyPages, func(token string) (entries []*FileInfo, next string, err error) {
		request := &pb.ListDirectoryRequest{User: f.user, PageSize: directoryPageSize, PageToken: token}
		request.Path, request.PathBytes = textOrBytes(path)
		page, err := call(ctx, f.channel, f.channel.files.ListDirectory, request, callOptions{dataBytes: pageBytes})
		for _, entry := range page.GetEntries() {
			entries = append(entries, &FileInfo{message: entry})
		}
		return entries, page.GetNextPageToken(), err
	})
}

// Mkdir creates a directory.
func (f Files) Mkdir(ctx context.Context, path string, mode fs.FileMode) error {
	return f.mkdir(ctx, path, &pb.MakeDirectoryRequest{Mode: wireMode(mode)})
}

// MkdirAll creates a directory, and any missing parents with mode 0755. An existing directory is left unchanged.
func (f Files) MkdirAll(ctx context.Context, path string, mode fs.FileMode) error {
	return f.mkdir(ctx, path, &pb.MakeDirectoryRequest{Mode: wireMode(mode), CreateParents: true})
}

func (f Files) mkdir(ctx context.Context, path string, request *pb.MakeDirectoryRequest) error {
	request.User, request.Id = f.user, rand.Text()
	request.Path, request.PathBytes = textOrBytes(path)
	return changeFile(ctx, f.channel, f.channel.files.MakeDirectory, request, &request.InstanceId)
}

// Symlink creates a symbolic link at path that points to target. It replaces anything at path except a directory.
func (f Files) Symlink(ctx context.Context, target, path string) error {
	request := f.symlinkRequest(target, path, time.Time{})
	return changeFile(ctx, f.channel, f.channel.files.MakeSymlink, request, &request.InstanceId)
}

func (f Files) symlinkRequest(target, path string, modified time.Time) *pb.MakeSymlinkRequest {
	request := &pb.MakeSymlinkRequest{User: f.user, Id: rand.Text(), ModifiedAt: wireTime(modified)}
	request.Path, request.PathBytes = textOrBytes(path)
	request.Target, request.TargetBytes = textOrBytes(target)
	return request
}

// Chmod sets a file's mode, and follows a symbolic link.
func (f Files) Chmod(ctx context.Context, path string, mode fs.FileMode) error {
	return f.setAttributes(ctx, path, wireMode(mode), time.Time{})
}

// SetModTime sets the time of a file's last change, and follows a symbolic link.
func (f Files) SetModTime(ctx context.Context, path string, modified time.Time) error {
	return f.setAttributes(ctx, path, nil, modified)
}

func (f Files) setAttributes(ctx context.Context, path string, mode *uint32, modified time.Time) error {
	request := &pb.SetAttributesRequest{User: f.user, Id: rand.Text(), Mode: mode, ModifiedAt: wireTime(modified)}
	request.Path, request.PathBytes = textOrBytes(path)
	return changeFile(ctx, f.channel, f.channel.files.SetAttributes, request, &request.InstanceId)
}

// Rename moves a file or a directory, even to another file system. It replaces what is at the new path.
func (f Files) Rename(ctx context.Context, oldPath, newPath string) error {
	return f.move(ctx, oldPath, newPath, &pb.MoveRequest{})
}

// RenameExclusive is like Rename, but fails with [ErrAlreadyExists] if anything is at the new path.
func (f Files) RenameExclusive(ctx context.Context, oldPath, newPath string) error {
	return f.move(ctx, oldPath, newPath, &pb.MoveRequest{Exclusive: true})
}

func (f Files) move(ctx context.Context, oldPath, newPath string, request *pb.MoveRequest) error {
	request.User, request.Id = f.user, rand.Text()
	request.Path, request.PathBytes = textOrBytes(oldPath)
	request.Destination, request.DestinationBytes = textOrBytes(newPath)
	return changeFile(ctx, f.channel, f.channel.files.Move, request, &request.InstanceId)
}

// Remove removes a file, a link or an empty directory.
func (f Files) Remove(ctx context.Context, path string) error {
	return f.remove(ctx, path, &pb.RemoveRequest{})
}

// RemoveAll removes a path and everything in it. It succeeds if the path does not exist.
func (f Files) RemoveAll(ctx context.Context, path string) error {
	return f.remove(ctx, path, &pb.RemoveRequest{Recursive: true, IgnoreMissing: true})
}

func (f Files) remove(ctx context.Context, path string, request *pb.RemoveRequest) error {
	request.User, request.Id = f.user, rand.Text()
	request.Path, request.PathBytes = textOrBytes(path)
	return changeFile(ctx, f.channel, f.channel.files.Remove, request, &request.InstanceId)
}

func change[Request, Response any](ctx context.Context, ch *channel, method unaryMethod[Request, Response], request *Request) error {
	_, err := call(ctx, ch, method, request, callOptions{})
	return err
}

// heldEntries counts the memory spent on the guest's entries, since a hostile guest can invent entries without end.
type heldEntries int

func (h *heldEntries) add(entry *FileInfo, path, remedy string) error {
	return h.addBytes(entryBytes+proto.Size(entry.message)+len(path), remedy)
}

func (h *heldEntries) addBytes(bytes int, remedy string) error {
	if *h += heldEntries(bytes); *h > maxEntriesBytes {
		return newError(ErrQuotaExceeded, "there are too many entries to hold in memory: %s", remedy)
	}
	return nil
}
