package guestwire

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"io/fs"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/hostfs"
	"guestwire.example/guestwire/internal/tables"
	"guestwire.example/guestwire/internal/tree"
	"guestwire.example/guestwire/internal/treesync"
)

// Each byte of ignore rules takes up to this much memory once it is parsed.
const parsedRuleBytes = 64

// A guestSystem is the guest's side of one pass of a sync. The guest is untrusted, so every answer is checked.
type guestSystem struct {
	files Files
	// isSource means that the guest's names will be created on the host, and so must be valid there.
	isSource bool
	held     heldEntries
}

func (g *guestSystem) Stat(ctx context.Context, path string, follow bool) (*tree.Entry, error) {
	info, err := g.files.stat(ctx, path, &pb.StatRequest{User: g.files.user, NoFollow: !follow})
	if isMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return new(info.entryAt("")), nil
}

func (g *guestSystem) Scan(ctx context.Context, top treesync.Top, folders []string, withRules bool) ([]treesync.Listing, error) {
	ch, listings := g.files.channel, make([]treesync.Listing, len(folders))
	for done := 0; done < len(folders); {
		request := &pb.ScanRequest{User: g.files.user, Directories: g.firstPaths(folders[done:]), WithRules: withRules}
		request.Path, request.PathBytes = textOrBytes(top.Path)
		if sofar := listings[done].Entries; len(sofar) > 0 {
			request.After = []byte(tree.Name(sofar[len(sofar)-1].Path))
		}
		response, err := call(ctx, ch, ch.sync.Scan, request, callOptions{hold: longChange, dataBytes: pageBytes})
		if err != nil {
			return nil, err
		}
		scanned := response.Directories
		if len(scanned) == 0 || len(scanned) > len(request.Directories) || response.More && len(scanned[len(scanned)-1].Names) == 0 {
			return nil, brokenReply("its scan does not move on")
		}
		if withRules && folders[done] == "" && request.After == nil {
			if listings[done].Parents, err = g.parents(response.Parents); err != nil {
				return nil, err
			}
		}
		for _, directory := range scanned {
			if err := g.extend(&listings[done], folders[done], directory); err != nil {
				return nil, err
			}
			done++
		}
		if response.More && !listings[done-1].Missing {
			done--
		}
	}
	return listings, nil
}

// extend adds one page of a directory to its listing.
func (g *guestSystem) extend(listing *treesync.Listing, folder string, part *pb.ScannedDirectory) error {
	if failure := errorOfFailure(part.Failure); failure != nil {
		if !isMissing(failure) && failure.Errno != "ELOOP" {
			return failure
		}
		*listing = treesync.Listing{Missing: true}
		return nil
	}
	previous := ""
	if count := len(listing.Entries); count > 0 {
		previous = tree.Name(listing.Entries[count-1].Path)
	} else {
		listing.Rules, listing.IsRepository = part.Rules, part.IsRepository
	}
	// Count the memory before decoding, since each decoded entry repeats the folder's path, which may be long.
	count := len(part.Statuses) / tables.ScannedStatusBytes
	bytes := count*(entryBytes+len(folder)) + proto.Size(part) + parsedRuleBytes*len(part.Rules)
	if err := g.held.addBytes(bytes, "sync the tree in parts, or exclude some of it"); err != nil {
		return err
	}
	entries, err := treesync.DecodeScan(folder, previous, part)
	if err != nil {
		return brokenReply("%v", err)
	}
	for _, entry := range entries {
		if g.isSource && !hostfs.IsPlainName(tree.Name(entry.Path)) {
			return newError(ErrInvalidState, "%.200q in the guest has a name that this host cannot have: rename it", entry.Path[1:])
		}
	}
	listing.Entries = append(listing.Entries, entries...)
	return nil
}

func (g *guestSystem) parents(scanned []*pb.ScannedParent) (parents []treesync.Parent, err error) {
	length := 0
	for _, each := range scanned {
		if length += len(each.Child) + 1; !treesync.IsName(string(each.Child)) || length > treesync.MaxPathBytes {
			return nil, brokenReply("it gave a parent directory the name %.200q", each.Child)
		}
		if err := g.held.addBytes(parsedRuleBytes*len(each.Rules), "shorten the .gitignore files"); err != nil {
			return nil, err
		}
		parents = append(parents, treesync.Parent{Rules: each.Rules, Child: string(each.Child)})
	}
	return parents, nil
}

func (g *guestSystem) Checksums(ctx context.Context, top treesync.Top, files []string) (sums []string, err error) {
	for ch := g.files.channel; len(sums) < len(files); {
		request := &pb.ChecksumRequest{User: g.files.user, Files: g.firstPaths(files[len(sums):])}
		request.Path, request.PathBytes = textOrBytes(top.Path)
		response, err := call(ctx, ch, ch.sync.Checksum, request, callOptions{hold: longChange})
		if err != nil {
			return nil, err
		}
		misshapen := func(digest []byte) bool { return len(digest) != 0 && len(digest) != sha256.Size }
		if count := len(response.Digests); count == 0 || count > len(request.Files) || slices.ContainsFunc(response.Digests, misshapen) {
			return nil, brokenReply("its checksums do not fit the %d files that were asked for", len(request.Files))
		}
		for _, digest := range response.Digests {
			sums = append(sums, string(digest))
		}
	}
	return sums, nil
}

// firstPaths returns as many of the paths as fit into one call.
func (g *guestSystem) firstPaths(paths []string) (first [][]byte) {
	room := g.files.channel.contentLimit(maxBatchBytes, 4)
	for _, path := range paths[:min(len(paths), tables.MaxSyncPaths)] {
		first = append(first, []byte(path))
		if room -= int64(len(path)); room <= 0 {
			break
		}
	}
	return first
}

func (g *guestSystem) MakeAll(ctx context.Context, path string, mode fs.FileMode) error {
	return g.files.MkdirAll(ctx, path, mode)
}

func (g *guestSystem) MakeFolders(ctx context.Context, top treesync.Top, folders []treesync.Change) error {
	calls := make([]*pb.BatchCall, len(folders))
	for index, folder := range folders {
		request := &pb.MakeDirectoryRequest{User: g.files.user, Id: rand.Text(), Mode: wireMode(*folder.Mode)}
		request.Path, request.PathBytes = textOrBytes(top.Path + folder.Path)
		calls[index] = &pb.BatchCall{Kind: &pb.BatchCall_MakeDirectory{MakeDirectory: request}}
	}
	return g.files.changeAll(ctx, calls, nil)
}

func (g *guestSystem) Remove(ctx context.Context, top treesync.Top, paths []string) error {
	calls := make([]*pb.BatchCall, len(paths))
	for index, path := range paths {
		request := &pb.RemoveRequest{User: g.files.user, Id: rand.Text(), IgnoreMissing: true}
		request.Path, request.PathBytes = textOrBytes(top.Path + path)
		calls[index] = &pb.BatchCall{Kind: &pb.BatchCall_Remove{Remove: request}}
	}
	return g.files.changeAll(ctx, calls, nil)
}

func (g *guestSystem) SetAttributes(ctx context.Context, top treesync.Top, changes []treesync.Change) error {
	calls := make([]*pb.BatchCall, len(changes))
	for index, change := range changes {
		request := &pb.SetAttributesRequest{User: g.files.user, Id: rand.Text(), ModifiedAt: wireTime(change.ModTime)}
		request.Path, request.PathBytes = textOrBytes(top.Path + change.Path)
		if change.Mode != nil {
			request.Mode = wireMode(*change.Mode)
		}
		calls[index] = &pb.BatchCall{Kind: &pb.BatchCall_SetAttributes{SetAttributes: request}}
	}
	return g.files.changeAll(ctx, calls, func(call *pb.BatchCall, failure *Error) bool {
		return isMissing(failure) || failure.Errno == "EPERM" && call.GetSetAttributes().Mode == nil
	})
}
