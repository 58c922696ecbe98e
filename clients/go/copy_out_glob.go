package guestwire

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"guestwire.example/guestwire/internal/glob"
	"guestwire.example/guestwire/internal/hostfs"
	"guestwire.example/guestwire/internal/tree"
)

// copyMatchesOut copies the matches of a glob. The guest chooses their names, so all are checked before any is copied.
func (f Files) copyMatchesOut(ctx context.Context, pattern, hostPath string, options CopyOptions) (*CopyResult, error) {
	matches, err := f.expand(ctx, pattern)
	if err != nil {
		return nil, err
	}
	if len(matches) == 0 {
		return nil, &Error{Code: ErrNotFound, Message: fmt.Sprintf("nothing in the guest matches %q", pattern), Errno: "ENOENT", Path: pattern}
	}
	couldMatch, pathByName := glob.LastName(pattern), map[string]string{}
	for _, match := range matches {
		name := tree.Name(match.Path)
		isPlain := name == "." || name == ".." || hostfs.IsPlainName(name)
		isRoot := match.Path == "/" && strings.Trim(pattern, "/") == ""
		switch {
		case match.Errno != "":
			code := cmp.Or(map[string]Code{"EACCES": ErrPermissionDenied, "EPERM": ErrPermissionDenied}[match.Errno], ErrIOFailed)
			message := fmt.Sprintf("%.200q could not be searched for %q (%.20q)", match.Path, pattern, match.Errno)
			return nil, &Error{Code: code, Message: message, Errno: match.Errno, Path: match.Path}
		case !isRoot && !(isPlain && couldMatch(name)):
			return nil, brokenReply("it gave %.200q as a match for %q", match.Path, pattern)
		case pathByName[name] != "":
			return nil, invalid("guestPath", "matches %.200q and %.200q, which have the same name: copy them to two places", pathByName[name], match.Path)
		}
		pathByName[name] = match.Path
	}
	if found, err := os.Stat(hostPath); len(matches) > 1 && (err != nil || !found.IsDir()) {
		return nil, invalid("hostPath", "is %q, which is not a directory, and %q has %d matches", hostPath, pattern, len(matches))
	}
	paths := make([]string, len(matches))
	for index, match := range matches {
		paths[index] = match.Path
	}
	return f.copyOut(ctx, paths, hostPath, options)
}
