//go:build guest && full

package guestwire_test

import (
	"bufio"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"guestwire.example/guestwire"
)

// AF_VSOCK is used only inside a guest. There the client, built without cgo, dials a second agent on the loopback CID.
func TestFullVsockInsideAGuest(t *testing.T) {
	ctx, program := t.Context(), t.TempDir()+"/client"
	runOnHost(t, exec.Command("go", "build", "-ldflags=-s", "-o", program, "./internal/bench"), "CGO_ENABLED=0")
	vm, _ := bootGuest(t)
	must(vm.Files.CopyIn(ctx, program, "/tmp", guestwire.CopyOptions{}))
	agent := vm.Command(ctx, "/opt/guestwire/bin/guestwire-agent", "--listen", "vsock:5000", "--allow-cid", "1")
	log := must(agent.StderrPipe())
	check(agent.Start())
	for lines := bufio.NewScanner(log); lines.Scan() && !strings.Contains(lines.Text(), `"event":"ready"`); {
	}

	client := vm.Command(ctx, "/tmp/client", "vsock:1:5000", "exec", "3")
	client.Stdin = strings.NewReader("\n")
	out, err := client.CombinedOutput()
	if _, notAFigure := strconv.ParseFloat(strings.TrimSpace(string(out)), 64); err != nil || notAFigure != nil {
		t.Errorf("%v: %s", err, out)
	}
}
