package guestwire_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func cli(args ...string) *exec.Cmd {
	return exec.Command("node", append([]string{"--", repository + "/dist/guestwire.js"}, args...)...)
}

func runOnHost(t *testing.T, cmd *exec.Cmd, env ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.Env = &stdout, &stderr, append(cmd.Environ(), env...)
	if err := cmd.Run(); err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String()
}

func TestTheDriverPassesEveryClientCase(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	runOnHost(t, exec.Command("go", "build", "-race", "-o", dir+"/driver", "./internal/driver"))
	check(os.WriteFile(dir+"/token", []byte("sesame\n"), 0o600))
	agent := ownAgent(t, "--token-file", dir+"/token")
	suite := cli("conformance", "--target", agent.target, "--token-file", dir+"/token", "--exclusive", "--client", "exec ./driver")
	suite.Dir = dir
	report := runOnHost(t, suite, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	// The suite reports a case as unsupported if the agent or the driver lacks something. An agent that is not root
	// cannot change user. Any other such line means that the driver is incomplete.
	for _, line := range regexp.MustCompile(`.* unsupported +client/.*`).FindAllString(report, -1) {
		if !strings.Contains(line, `(does not declare "user")`) {
			t.Error(line)
		}
	}
}
