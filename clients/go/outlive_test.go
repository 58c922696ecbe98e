package guestwire_test

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"strconv"
	"testing"

	"guestwire.example/guestwire"
)

func TestAKilledServingProcessCostsOneRedial(t *testing.T) {
	agent, ctx := ownAgent(t), t.Context()
	wire := &wire{socket: agent.socket}
	vm := connectWith(t, guestwire.Config{Dial: wire.dial}, "wire")
	cat := sh(ctx, vm, "echo run >> runs; cat")
	stdin, stdout := must(cat.StdinPipe()), bufio.NewReader(must(cat.StdoutPipe()))
	check(cat.Start())
	must(io.WriteString(stdin, "one\n"))
	equal(t, must(stdout.ReadString('\n')), "one\n")

	// This command waits for the serving process to die, so it ends before the next one has taken over.
	killed := must(vm.Stats(ctx)).Agent.Pid
	var said bytes.Buffer
	waiting := sh(ctx, vm, `echo before; while [ -e "/proc/$1" ]; do sleep 0.01; done; echo after`, strconv.Itoa(int(killed)))
	waiting.Stdout = &said
	check(waiting.Start())
	agent.crash(killed)

	must(io.WriteString(stdin, "two\n"))
	check(stdin.Close())
	equal(t, string(must(io.ReadAll(stdout))), "two\n")
	check(cat.Wait())
	check(waiting.Wait())
	equal(t, said.String(), "before\nafter\n")
	equal(t, string(must(os.ReadFile(agent.dir+"/workspace/runs"))), "run\n")
	after := must(vm.Stats(ctx)).Agent
	equal(t, []any{after.Pid != killed, after.Restarts}, []any{true, uint32(1)})
	// The client dialled only once more, with no backoff. The listening socket stays open when the serving process
	// dies, so the new connection waited in its backlog.
	wire.mu.Lock()
	defer wire.mu.Unlock()
	equal(t, len(wire.conns), 2)
}
