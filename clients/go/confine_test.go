package guestwire_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// confine caps the memory of this process and its descendants, and ends them with it. See docs/testing.md.
func confine() {
	cmd := exec.Command("node", "--", repository+"/tools/testing/src/confinement/confine.mjs")
	cmd.Stderr = os.Stderr
	check(cmd.Run())
}

func TestWhatATestStartsHasAMemoryCap(t *testing.T) {
	t.Parallel()
	limit := strings.TrimSpace(string(must(exec.Command("sh", "-c", "ulimit -d").Output())))
	if kibibytes, err := strconv.Atoi(limit); err != nil || kibibytes > 4<<20 {
		t.Fatalf("the limit on data is %s", limit)
	}
}
