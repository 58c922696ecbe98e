package guestwire

import (
	"context"
	"crypto/rand"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// EditOptions says what to replace in a file.
type EditOptions struct {
	// Old is the exact text to replace, including line ends, and must not be empty. New takes its place.
	Old, New string
	// All replaces every occurrence of Old. Without it, Old must occur exactly once.
	All bool
	// IfVersion makes the edit fail with [ErrInvalidState] unless the file still has this [FileInfo.Version].
	IfVersion *string
}

// An EditResult describes the file after an edit.
type EditResult struct {
	*FileInfo
	// Replaced is the number of occurrences that were replaced.
	Replaced int
}

// Edit replaces Old with New inside a file, in one step, and keeps every other byte. It fails with [ErrInvalidState]
// and changes nothing if Old is not in the file, or occurs more than once and All is not set.
func (f Files) Edit(ctx context.Context, path string, options EditOptions) (*EditResult, error) {
	version, err := wireVersion(options.IfVersion)
	if err != nil {
		return nil, err
	}
	request := &pb.EditRequest{
		User: f.user, Id: rand.Text(),
		Old: []byte(options.Old), New: []byte(options.New), All: options.All, IfVersion: version,
	}
	request.Path, request.PathBytes = textOrBytes(path)
	edit := fileChange[pb.EditRequest, pb.EditResponse]{
		method: f.channel.files.Edit,
		next: func() (*pb.EditRequest, *string, int) {
			return request, &request.InstanceId, len(request.Old) + len(request.New)
		},
		onRepeat: func() {},
	}
	response, err := edit.send(ctx, f.channel)
	info, err := fileIn(response, err)
	if err != nil {
		return nil, err
	}
	return &EditResult{info, int(response.Replaced)}, nil
}

// wireVersion refuses an empty version, which the backend would take for no condition at all.
func wireVersion(version *string) (string, error) {
	if version == nil {
		return "", nil
	}
	if *version == "" {
		return "", invalid("IfVersion", "is empty: give the Version of a regular file, from Stat, Open, Write or Edit")
	}
	return *version, nil
}
