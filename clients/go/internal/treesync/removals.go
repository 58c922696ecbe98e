package treesync

import (
	"slices"

	"guestwire.example/guestwire/internal/tree"
)

// removals are what a pass removes from its destination. What is excluded or ignored is protected, and so are the
// folders that hold it.
type removals struct {
	candidates []string
	// unshared has files that are removed only to part them from their other hard links, and are then sent again.
	unshared []string
	// required has the paths at which the source has an entry of another type.
	required, staying map[string]bool
}

func (r *removals) add(path string) { r.candidates = append(r.candidates, path) }

// require must come before anything at or under the path is protected.
func (r *removals) require(path string) { r.required[path] = true }

// protect also keeps the destination's rules if they alone protect the entry, or the next sync would delete it.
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

// deleted is complete once both trees have been compared.
func (r *removals) deleted() []string {
	return slices.DeleteFunc(slices.Clone(r.candidates), func(path string) bool { return r.staying[path] && !r.required[path] })
}
