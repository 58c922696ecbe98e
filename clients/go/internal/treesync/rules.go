package treesync

import (
	"regexp"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"

	"guestwire.example/guestwire/internal/tree"
)

const (
	gitFolder  = ".git"
	ignoreFile = ".gitignore"
)

var (
	escapedCharacter = regexp.MustCompile(`\\.`)
	aroundNames      = regexp.MustCompile(`^!?/?(.*?)/? *$`)
	unfinished       = regexp.MustCompile(`\\$|\[[^\]]*$`)
	choiceInBraces   = regexp.MustCompile(`\{.*,.*\}`)
)

// rules holds the git ignore rules in force in one folder, on one side. The zero value ignores nothing.
type rules struct {
	// matcher is shared by all folders of one repository. Each folder adds its own lines, which apply only below it.
	matcher *gitignore.Matcher
	// above is the path from the repository's root to the top of the tree, if the root lies above the tree.
	above string
	// inGitFolder is true in .git and below it, where no rules apply.
	inGitFolder bool
	// ignoresAll is true inside a folder that is itself ignored.
	ignoresAll bool
}

// enter returns the rules inside a folder, given those of its parent.
func (r rules) enter(path string, listing Listing) rules {
	if path != "" && r.ignores(path, true) {
		return rules{ignoresAll: true}
	}
	inGitFolder := slices.ContainsFunc(listing.Parents, func(parent Parent) bool { return parent.Child == gitFolder })
	if inGitFolder || r.inGitFolder || tree.Name(path) == gitFolder {
		return rules{inGitFolder: true}
	}
	for _, parent := range listing.Parents {
		r = r.with("", parent.Rules)
		// If the repository ignores the top itself, drop the rules from above, since the caller asked for it by name.
		if r.ignores("/"+parent.Child, true) {
			r = rules{}
			break
		}
		r.above += "/" + parent.Child
	}
	if listing.IsRepository {
		r = rules{}
	}
	return r.with(path, listing.Rules)
}

func (r rules) with(folder string, lines []byte) rules {
	if len(lines) == 0 {
		return r
	}
	if r.matcher == nil {
		r.matcher = gitignore.New("")
	}
	r.matcher.AddPatterns(lines, strings.TrimPrefix(r.above+folder, "/"))
	return r
}

func (r rules) ignores(path string, isFolder bool) bool {
	return r.ignoresAll || tree.Name(path) != gitFolder && r.matches(path, isFolder)
}

func (r rules) matches(path string, isFolder bool) bool {
	return r.matcher != nil && r.matcher.MatchPath((r.above + path)[1:], isFolder)
}

// mistakeIn returns why a pattern cannot match, or "" if it can. Git silently skips such a line, but here that would
// send or delete files that the caller meant to exclude.
func mistakeIn(pattern string) string {
	bare := escapedCharacter.ReplaceAllString(pattern, "x")
	names := strings.Split(aroundNames.ReplaceAllString(bare, "$1"), "/")
	switch {
	case strings.HasPrefix(bare, "#"):
		return `it is a comment, unless it begins with "\#"`
	case slices.ContainsFunc(names, func(name string) bool { return !IsName(name) }):
		return `a part of it is empty, "." or "..", and "/name" is the way to name something at the top`
	case unfinished.MatchString(bare):
		return `it ends in a backslash, or has a "[" that is not closed`
	case choiceInBraces.MatchString(bare):
		return "braces are not expanded, so give a pattern for each choice"
	}
	return ""
}

// excluding turns the caller's patterns into rules at the top.
func excluding(patterns []string) (rules, error) {
	for _, pattern := range patterns {
		if pattern == "" || strings.ContainsAny(pattern, "\r\n") {
			return rules{}, invalid("Exclude", "has %q: give one line of a .gitignore in each item", pattern)
		}
		if mistake := mistakeIn(pattern); mistake != "" {
			return rules{}, invalid("Exclude", "has %q, which would match nothing: %s", pattern, mistake)
		}
	}
	excludes := rules{}.with("", []byte(strings.Join(patterns, "\n")))
	if len(patterns) > 0 && len(excludes.matcher.Errors()) > 0 {
		mistake := excludes.matcher.Errors()[0]
		return rules{}, invalid("Exclude", "has %q, which can match nothing: %s", mistake.Pattern, mistake.Message)
	}
	return excludes, nil
}
