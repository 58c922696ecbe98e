package guestwire_test

// These tests check what a client leaves behind, both in the guest and in its own process.

import (
	"bytes"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"guestwire.example/guestwire"
)

func TestCloseDeliversTheInputOfADetachedCommand(t *testing.T) {
	vm, ctx := connect(t)
	count := t.TempDir() + "/count"
	// The program sleeps for longer than Close waits for other background work. So the input arrives in full only if
	// Close makes an exception for it.
	cmd := sh(ctx, vm, `sleep 2.5; wc -c > "$1"`, count)
	cmd.Detached, cmd.Stdin = true, bytes.NewReader(make([]byte, 12<<20))
	check(cmd.Start())
	check(vm.Close())
	equal(t, written(count), fmt.Sprint(12<<20))
}

func TestCloseSaysThatADetachedCommandLacksTheEndOfItsInput(t *testing.T) {
	vm, ctx := connect(t)
	silent, feed := io.Pipe()
	defer feed.Close()
	cmd := vm.Command(ctx, "cat")
	cmd.Detached, cmd.Stdin = true, io.MultiReader(strings.NewReader("abc"), silent)
	check(cmd.Start())
	fails(t, vm.Close(), guestwire.ErrTimedOut, "first 3 bytes")
	other, _ := connect(t)
	must(other.Executions.Cancel(ctx, cmd.Process.ID))
}

func TestAThousandCutConnectionsLeaveMemoryFlat(t *testing.T) {
	line := &wire{socket: shared.socket}
	// The silence limit is turned off. A goroutine or timer that only that limit would end then stays for ever, and
	// shows as a leak.
	vm, ctx := connectWith(t, guestwire.Config{Dial: line.dial, Silence: guestwire.Forever}, "wire"), t.Context()
	cmd := vm.Command(ctx, "cat")
	stdin := must(cmd.StdinPipe())
	stdout := must(cmd.Spawn()).Stdout()
	heapBefore, goroutinesBefore := heapBytes(), runtime.NumGoroutine()
	for range 1000 {
		must(io.WriteString(stdin, "x\n"))
		line.cut(false)
		must(vm.Executions.Get(ctx, cmd.Process.ID))
		equal(t, readLine(stdout), "x\n")
	}
	if grown, more := heapBytes()-heapBefore, runtime.NumGoroutine()-goroutinesBefore; grown > 32<<20 || more > 50 {
		t.Errorf("the heap grew by %d bytes, and the goroutines by %d", grown, more)
	}
	// net/http keeps a small part of each dead connection for 5 s.
	until(func() bool { return heapBytes()-heapBefore < 4<<20 })
}

func heapBytes() int64 {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return int64(memory.HeapAlloc)
}
