package guestwire_test

// What a client leaves behind, in the guest and in its own process.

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
	// The program starts to read only after the time that Close allows for other background work.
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
	// With no limit on silence, whatever waits for that limit would be kept for good.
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
