// Package glob checks the names that a guest returns for a glob, in the syntax of FindRequest. The guest expands the
// glob, but it is untrusted, and must not be able to supply names that the caller did not ask for.
package glob

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A backend refuses a glob whose braces expand to more alternatives than this.
const maxAlternatives = 1024

var (
	// An escaped character, a set that is closed, or any other character. A "]" that comes first in a set is a member.
	token  = regexp.MustCompile(`(?s)\\.|\[[!^]?(?:\\[^/]|[^/\\])(?:\\[^/]|[^\]/\\])*\]|.`)
	member = regexp.MustCompile(`(?s)\\?(.)(?:-\\?(.))?`)
)

// LastName returns a function that reports whether name could be the last part of a path that matches the pattern.
func LastName(pattern string) func(name string) bool {
	var tests []func(string) bool
	for _, tokens := range expandBraces(token.FindAllString(pattern, -1)) {
		tests = append(tests, matcherOf(lastPart(tokens)))
	}
	return func(name string) bool {
		return slices.ContainsFunc(tests, func(matches func(string) bool) bool { return matches(name) })
	}
}

// expandBraces expands each closed pair of braces that contains a comma. As in a shell, any other brace is literal.
func expandBraces(tokens []string) (alternatives [][]string) {
	// For each pair that is still open, open holds the indexes of its "{" and its commas.
	var open [][]int
	for at, each := range tokens {
		switch last := len(open) - 1; {
		case each == "{":
			open = append(open, []int{at})
		case each == "," && last >= 0:
			open[last] = append(open[last], at)
		case each == "}" && last >= 0 && len(open[last]) == 1:
			open = open[:last]
		case each == "}" && last >= 0:
			marks := append(open[last], at)
			for index := 1; index < len(marks) && len(alternatives) < maxAlternatives; index++ {
				chosen := slices.Concat(tokens[:marks[0]], tokens[marks[index-1]+1:marks[index]], tokens[at+1:])
				alternatives = append(alternatives, expandBraces(chosen)...)
			}
			return alternatives
		}
	}
	return [][]string{tokens}
}

func lastPart(tokens []string) (last []string) {
	ended := false
	for _, each := range tokens {
		if each == "/" || each == `\/` {
			ended = true
			continue
		}
		if ended {
			last, ended = nil, false
		}
		last = append(last, each)
	}
	return last
}

func matcherOf(part []string) func(name string) bool {
	expression, hasWildcard := "", false
	for _, each := range part {
		switch {
		case each == "*":
			expression, hasWildcard = expression+".*", true
		case each == "?":
			expression, hasWildcard = expression+".", true
		case len(each) > 1 && each[0] == '[':
			expression, hasWildcard = expression+setOf(each[1:len(each)-1]), true
		case len(each) > 1 && each[0] == '\\':
			expression += plain(each[1:])
		default:
			expression += plain(each)
		}
	}
	whole, err := regexp.Compile("(?s)^" + expression + "$")
	beginsWithDot := strings.HasPrefix(expression, plain("."))
	return func(name string) bool {
		if strings.HasPrefix(name, ".") && !beginsWithDot || hasWildcard && (name == "." || name == "..") {
			return false
		}
		return err == nil && whole.MatchString(name)
	}
}

func setOf(members string) string {
	class := "["
	if len(members) > 1 && (members[0] == '!' || members[0] == '^') {
		class, members = "[^", members[1:]
	}
	// Adding NUL keeps the class valid even if all its ranges are empty. It matches nothing, since no name has a NUL.
	class += `\x00`
	for _, found := range member.FindAllStringSubmatch(members, -1) {
		if first, last := found[1], found[2]; last == "" {
			class += plain(first)
		} else if first <= last {
			class += plain(first) + "-" + plain(last)
		}
	}
	return class + "]"
}

// plain escapes one character for a regexp. A byte that is not UTF-8 becomes U+FFFD, as it does in a matched name.
func plain(character string) string { return fmt.Sprintf(`\x{%x}`, []rune(character)[0]) }
