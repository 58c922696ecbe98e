//go:build guest

package guestwire_test

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"guestwire.example/guestwire"
)

func bootGuest(t *testing.T) (*guestwire.VM, *exec.Cmd) {
	machine := cli("vm", "start")
	machine.Stderr = os.Stderr
	printed := must(machine.StdoutPipe())
	check(machine.Start())
	t.Cleanup(func() {
		machine.Process.Signal(syscall.SIGTERM)
		machine.Wait()
	})
	target := strings.TrimSpace(readLine(printed))
	equal(t, strings.HasPrefix(target, "hvsock:"), true)
	vm := must(guestwire.Connect(t.Context(), target))
	t.Cleanup(func() { vm.Close() })
	return vm, machine
}

func TestGuest(t *testing.T) {
	ctx := t.Context()
	vm, machine := bootGuest(t)

	t.Run("commands and files over hybrid vsock", func(t *testing.T) {
		const bootID = "/proc/sys/kernel/random/boot_id"
		equal(t, bytes.Equal(must(vm.Command(ctx, "cat", bootID).Output()), must(os.ReadFile(bootID))), false)
		id := vm.Command(ctx, "id", "-un")
		id.User = "guest"
		equal(t, string(must(id.Output())), "guest\n")

		data := randomBytes(1_200_000)
		check(vm.Files.WriteFile(ctx, "data", data, 0o644))
		var echoed bytes.Buffer
		cat := vm.Command(ctx, "cat", "data", "-")
		cat.Stdin, cat.Stdout = strings.NewReader("more"), &echoed
		check(cat.Run())
		equal(t, echoed.Bytes(), append(data, "more"...))
	})

	t.Run("a tunnel", func(t *testing.T) {
		check(vm.Command(ctx, "nc", "-l", "-l", "-p", "7000", "-e", "cat").Start())
		check(vm.WaitForPort(ctx, "tcp", ":7000"))
		conn := must(vm.DialContext(ctx, "tcp", "localhost:7000"))
		defer conn.Close()
		must(io.WriteString(conn, "ping\n"))
		equal(t, readLine(conn), "ping\n")
	})

	check(vm.Shutdown(ctx))
	check(machine.Wait())
}
