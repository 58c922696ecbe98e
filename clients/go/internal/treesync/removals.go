package treesync

import (
	"slices"

	"guestwire.example/guestwire/internal/tree"
)

// removals collects the paths that a pass removes from its destination. Excluded and ignored paths are protected from
// removal, and so are the folders that contain them.
type removals struct {
	candidates []string
	// unshared lists files that are removed only to separate them from their other hard links, and are then sent again.
	unshared []string
	// required holds the paths that must be removed, because the source has an entry of another type there. staying
	// holds the protected paths.
	required, staying map[string]bool
}

func (r *removals) add(path string) { r.candidates = append(r.candidates, path) }

// require marks a path as one that must be removed. Call it before protecting anything at or under the path.
func (r *removals) require(path string) { r.required[path] = true }

// protect keeps a path and the folders above it, and fails if one of them must be removed. If only the destination's
// ignore rules protect the path, its .gitignore files are kept too, or the next sync would delete the path.
func (r *removals) protect(path string, byDestinationAlone bool) error {
	for at := path; at != ""; at = tree.Parent(at) {
		if r.required[at] {
			return refuse("INVALID_STATE", path[1:], "%.500q has another type in the source, and replacing it would delete %.500q, "+
				"which is ignored, excluded or a repository: remove that from the destination", at[1:], path[1:])
		}
		if r.staying[at] = true; byDestinationAlone {
			r.staying[tree.Parent(at)+"/"+ignoreFile] = true
		}
	}
	return nil
}

// deleted returns the paths that the sync removes. The list is complete only once both trees have been compared.
func (r *removals) deleted() []string {
	return slices.DeleteFunc(slices.Clone(r.candidates), func(path string) bool { return r.staying[path] && !r.required[path] })
}
