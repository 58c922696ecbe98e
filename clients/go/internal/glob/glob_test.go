package glob

import (
	"strings"
	"testing"
)

func TestLastName(t *testing.T) {
	for _, each := range []struct{ pattern, matches, others string }{
		{"dist/*.whl", "a.whl \xff.whl a\n.whl", "Makefile .a.whl a.whl.sh"},
		{"*/", "a", ". .. .bashrc"},
		{".*", ".bashrc", ". .. a"},
		{"*/..", "..", ". a"},
		{"src/**", "a b.c", ".git"},
		{"{a/b,c{d,e/f}}", "b cd f", "a c ce"},
		{"{a}{,b}", "{a} {a}b", "a ab"},
		{"{a,b", "{a,b", "a"},
		{"[!a-c]?", "dé é\xff", "ad d"},
		{`[]\-{,}][z-a]*`, "", "]a"},
		{`[]\-{,}]`, "] - { , }", `\ a`},
		{`[a/b]`, "b]", "a b"},
		{`\*(x)+[`, "*(x)+[", "a(x)+[ *x["},
		{"\xff*", "\xffa", "a"},
	} {
		couldMatch := LastName(each.pattern)
		for names, wanted := range map[string]bool{each.matches: true, each.others: false} {
			for name := range strings.SplitSeq(names, " ") {
				if name != "" && couldMatch(name) != wanted {
					t.Errorf("%q for %q: got %v", each.pattern, name, !wanted)
				}
			}
		}
	}
}
