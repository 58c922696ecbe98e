package guestwire

import (
	"cmp"
	"context"
	"iter"
	"math"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// maxEmptyFindPages stops a search that never ends. It is high, because an empty page only means that thousands of
// entries did not match.
const maxEmptyFindPages = 100_000

// A FileType selects what [Files.Find] returns.
type FileType string

// The types of file.
const (
	TypeFile            FileType = "file"
	TypeDirectory       FileType = "directory"
	TypeSymlink         FileType = "symlink"
	TypeFIFO            FileType = "fifo"
	TypeSocket          FileType = "socket"
	TypeCharacterDevice FileType = "character_device"
	TypeBlockDevice     FileType = "block_device"
)

// FindOptions selects the files that [Files.Find] yields. A glob may use "*", "?", "[a-z]", "{a,b}" and "**". A glob
// with no "/" matches names at any depth. A glob with a "/" matches the path relative to the searched directory.
type FindOptions struct {
	// Glob selects the entries that match at least one of these globs. Default: every entry.
	Glob []string
	// Exclude skips the entries that match any of these globs. A directory that matches is not searched.
	Exclude []string
	// Depth is the number of levels to search: 1 means only the directory's own entries. Default: no limit.
	Depth int
	Type  FileType
	// PageSize is the most entries that one call fetches. Default 1,000.
	PageSize int
}

// A FoundFile is an entry under the directory that was searched.
type FoundFile struct {
	*FileInfo
	// Path is relative to the directory that was searched.
	Path string
	// Errno says why this directory could not be searched, such as "EACCES". Such a directory is reported even if it
	// does not match.
	Errno string
}

// Find searches a directory recursively and yields the matches, depth first and in order of name. The search runs in
// the guest, a page at a time, and follows no symbolic links. The iteration ends after an error.
func (f Files) Find(ctx context.Context, path string, options FindOptions) iter.Seq2[*FoundFile, error] {
	request, err := options.request()
	if err != nil {
		return func(yield func(*FoundFile, error) bool) { yield(nil, err) }
	}
	return f.find(ctx, path, request)
}

func (o FindOptions) request() (*pb.FindRequest, error) {
	kind := pb.FileType_value["FILE_TYPE_"+strings.ToUpper(string(o.Type))]
	switch {
	case o.Depth < 0:
		return nil, invalid("Depth", "is %d: give 0 for no limit, or more", o.Depth)
	case o.PageSize < 0:
		return nil, invalid("PageSize", "is %d: give 0 for the default, or more", o.PageSize)
	case o.Type != "" && kind == 0:
		return nil, invalid("Type", "is %q: give one such as TypeFile or TypeDirectory", o.Type)
	}
	return &pb.FindRequest{
		Globs: o.Glob, Excludes: o.Exclude, Type: pb.FileType(kind),
		Depth: uint32(min(o.Depth, math.MaxInt32)), PageSize: uint32(min(o.PageSize, math.MaxInt32)),
	}, nil
}

func (f Files) find(ctx context.Context, path string, request *pb.FindRequest) iter.Seq2[*FoundFile, error] {
	request.User = f.user
	request.Path, request.PathBytes = textOrBytes(path)
	return paged(maxEmptyFindPages, func(token string) (found []*FoundFile, next string, err error) {
		request := proto.CloneOf(request)
		request.PageToken = token
		page, err := call(ctx, f.channel, f.channel.files.Find, request, callOptions{hold: defaultHold, dataBytes: pageBytes})
		for _, entry := range page.GetEntries() {
			info, err := fileIn(entry, nil)
			if err != nil {
				return nil, "", err
			}
			path := cmp.Or(string(entry.PathBytes), entry.Path)
			if !request.Expand && !isBelow(path) {
				return nil, "", brokenReply("it found an entry at %.200q", path)
			}
			found = append(found, &FoundFile{info, path, entry.Errno})
		}
		return found, page.GetNextPageToken(), err
	})
}

// isBelow reports whether a relative path from the guest stays strictly inside the directory that it is joined to.
func isBelow(path string) bool {
	for part := range strings.SplitSeq(path, "/") {
		if part == "" || part == "." || part == ".." || strings.Contains(part, "\x00") {
			return false
		}
	}
	return true
}

// Glob returns the paths that a shell in the guest would expand a pattern to, and none if nothing matches.
func (f Files) Glob(ctx context.Context, pattern string) (paths []string, err error) {
	matches, err := f.expand(ctx, pattern)
	for _, match := range matches {
		if match.Errno == "" {
			paths = append(paths, match.Path)
		}
	}
	return paths, err
}

// expand returns the matches of a pattern, and also each directory that could not be searched.
func (f Files) expand(ctx context.Context, pattern string) (matches []*FoundFile, err error) {
	var held heldEntries
	for found, err := range f.find(ctx, pattern, &pb.FindRequest{Expand: true}) {
		if err == nil {
			err = held.add(found.FileInfo, found.Path, "use Find")
		}
		if err != nil {
			return nil, err
		}
		matches = append(matches, found)
	}
	return matches, nil
}

// Exists reports whether a file exists, following a symbolic link. It returns an error if it cannot find out, for
// example for lack of permission.
func (f Files) Exists(ctx context.Context, path string) (bool, error) {
	return exists(f.Stat(ctx, path))
}

// Lexists is like [Files.Exists], but does not follow a symbolic link, so it is true for a dangling link.
func (f Files) Lexists(ctx context.Context, path string) (bool, error) {
	return exists(f.Lstat(ctx, path))
}

func exists(_ *FileInfo, err error) (bool, error) {
	if isMissing(err) {
		return false, nil
	}
	return err == nil, err
}

// RealPath returns the absolute path of a file that exists, with every link, "." and ".." resolved.
func (f Files) RealPath(ctx context.Context, path string) (string, error) {
	request := &pb.RealPathRequest{User: f.user}
	request.Path, request.PathBytes = textOrBytes(path)
	response, err := call(ctx, f.channel, f.channel.files.RealPath, request, callOptions{})
	real := cmp.Or(string(response.GetPathBytes()), response.GetPath())
	if err == nil && !strings.HasPrefix(real, "/") {
		return "", brokenReply("its real path %.200q is not absolute", real)
	}
	return real, err
}
