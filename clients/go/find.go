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

// A search may rightly go through a great many files without a match.
const maxEmptyFindPages = math.MaxInt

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

// FindOptions selects files. A glob has "*", "?", "[a-z]", "{a,b}" and "**". One with no "/" is matched against names at
// any depth, and any other against the path from the top.
type FindOptions struct {
	// An entry must match one of Glob. Default: every entry does.
	Glob []string
	// What matches one of Exclude is left out, with all that is in it.
	Exclude []string
	// A Depth of 1 is the directory's own entries. Default: no limit.
	Depth int
	Type  FileType
	// PageSize is the most entries that one call fetches. Default 1,000.
	PageSize int
}

// A FoundFile is an entry under the directory that was searched.
type FoundFile struct {
	*FileInfo
	// Path starts at that directory.
	Path string
	// Errno, such as "EACCES", is set for a directory that could not be searched. It is returned even if it does not match.
	Errno string
}

// Find yields what lies under a directory and matches, depth first and in the order of names. The guest does the search,
// a page at a time, and follows no link. An error is the last pair.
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

// isBelow reports whether a path from the guest names something under a directory, in the plainest way.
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

// expand also returns each directory that could not be searched.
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

// Exists reports whether Stat finds a file. It returns an error if that cannot be told, as for lack of permission.
func (f Files) Exists(ctx context.Context, path string) (bool, error) {
	return exists(f.Stat(ctx, path))
}

// Lexists is like Exists, but is true of a symbolic link that leads nowhere.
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
