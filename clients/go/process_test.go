package guestwire_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"strings"
	"sync"
	"testing"

	"guestwire.example/guestwire"
)

func TestADetachedCommandOutlivesItsContextAndItsVM(t *testing.T) {
	first, _ := connect(t)
	ctx, cancel := context.WithCancel(t.Context())
	job := sh(ctx, first, `read line; echo "got $line"; exec sleep 600`)
	job.Detached, job.Stdin = true, strings.NewReader("input\n")
	stdout, line := must(job.StdoutPipe()), make(chan string)
	go func() { line <- readLine(stdout) }()
	check(job.Start())
	equal(t, <-line, "got input\n")
	given := sh(ctx, first, "sleep 600")
	check(given.Start())
	check(given.Process.Detach(ctx))
	cancel()
	fails(t, job.Wait(), guestwire.ErrAborted, context.Canceled)
	fails(t, given.Wait(), guestwire.ErrAborted, context.Canceled)
	check(first.Dispose(ctx))

	second, ctx := connect(t)
	for _, id := range []string{job.Process.ID, given.Process.ID} {
		equal(t, must(second.Executions.Get(ctx, id)).Status, guestwire.StatusRunning)
		must(second.Executions.CancelWith(ctx, id, guestwire.CancelOptions{KillGrace: guestwire.NoWait}))
	}
}

func TestADetachedCommandTakesMoreInputThanItsCredit(t *testing.T) {
	vm, ctx := connect(t)
	var out bytes.Buffer
	cmd := vm.Command(ctx, "wc", "-c")
	cmd.Detached, cmd.Stdin, cmd.Stdout = true, bytes.NewReader(make([]byte, 3_000_000)), &out
	check(cmd.Run())
	equal(t, out.String(), "3000000\n")
}

func TestARepeatedStartGoesOnWithTheInput(t *testing.T) {
	first, ctx := connect(t)
	id := rand.Text()
	repeatable := func(vm *guestwire.VM) *guestwire.Cmd {
		cmd := vm.Command(ctx, "cat")
		cmd.ID, cmd.OwnerKey = id, "key"
		return cmd
	}
	cmd := repeatable(first)
	stdin := must(cmd.StdinPipe())
	process := must(cmd.Spawn())
	must(io.WriteString(stdin, "one\n"))
	readLine(process.Stdout())
	check(first.Close())
	fails(t, cmd.Wait(), guestwire.ErrAborted, "closed by this client")

	second, _ := connect(t)
	var out bytes.Buffer
	cmd = repeatable(second)
	cmd.Stdin, cmd.Stdout = strings.NewReader("one\ntwo\n"), &out
	check(cmd.Run())
	equal(t, out.String(), "one\ntwo\n")
}

func TestAGapIsAnErrorOnceOrGoesToOnGap(t *testing.T) {
	vm, ctx := connect(t)
	cmd := vm.Command(ctx, "head", "-c", "3000000", "/dev/zero")
	cmd.Detached, cmd.RetainBytes = true, 1000
	check(cmd.Run())
	kept := cmd.Record.OutputBytes - cmd.Record.RetainedFrom

	stdout := must(vm.Attach(ctx, cmd.Process.ID, guestwire.AttachOptions{ReadOnly: true})).Stdout()
	fails(t, errorOf(io.ReadAll(stdout)), guestwire.ErrExpired, "OnGap")
	equal(t, must(io.Copy(io.Discard, stdout)), kept)

	var missing []int64
	onGap := func(gap guestwire.Event) { missing = append(missing, gap.MissingBytes) }
	observer := must(vm.Attach(ctx, cmd.Process.ID, guestwire.AttachOptions{ReadOnly: true, OnGap: onGap}))
	equal(t, must(io.Copy(io.Discard, io.MultiReader(observer.Stdout(), observer.Stderr()))), kept)
	equal(t, missing, []int64{cmd.Record.RetainedFrom})
	fails(t, errorOf(observer.Stdin().Write([]byte("x"))), guestwire.ErrInvalidState, "read-only")

	page := must(vm.Executions.ReadOutput(ctx, cmd.Process.ID, guestwire.ReadOptions{}))
	equal(t, []any{page.Events[0].Stream, page.Cursor, page.Done}, []any{guestwire.StreamGap, int64(3000000), true})
}

func TestAnObserverThatStopsReadingStillLearnsTheEnding(t *testing.T) {
	vm, ctx := connect(t)
	cmd := vm.Command(ctx, "head", "-c", "10000000", "/dev/zero")
	cmd.Detached, cmd.RetainBytes = true, 16<<20
	process := must(cmd.Spawn())
	must(process.Next(ctx))
	equal(t, must(process.Wait(ctx)).Success(), true)
}

func TestClosingOneStreamLetsTheOtherFlow(t *testing.T) {
	vm, ctx := connect(t)
	process := must(sh(ctx, vm, "head -c 12000000 /dev/zero >&2; echo done").Spawn())
	check(process.Stderr().Close())
	equal(t, string(must(io.ReadAll(process.Stdout()))), "done\n")
	equal(t, errorOf(io.ReadAll(process.Stderr())), io.ErrClosedPipe)
	fails(t, errorOf(process.Stdin().Write([]byte("x"))), guestwire.ErrInvalidState, "StdinPipe")
}

func TestConcurrentWritesDoNotMix(t *testing.T) {
	vm, ctx := connect(t)
	var out bytes.Buffer
	cmd := vm.Command(ctx, "tr", "-s", "a-d")
	stdin := must(cmd.StdinPipe())
	cmd.Stdout = &out
	check(cmd.Start())
	var writers sync.WaitGroup
	for _, letter := range "abcd" {
		writers.Go(func() { must(io.WriteString(stdin, strings.Repeat(string(letter), 700_000))) })
	}
	writers.Wait()
	check(stdin.Close())
	check(cmd.Wait())
	equal(t, out.Len(), 4)
}

func TestAWaitsContextEndsOnlyTheWait(t *testing.T) {
	vm, ctx := connect(t)
	process := must(vm.Command(ctx, "sleep", "600").Spawn())
	done, cancel := context.WithCancel(ctx)
	cancel()
	fails(t, errorOf(process.Wait(done)), guestwire.ErrAborted, context.Canceled)
	fails(t, errorOf(process.Next(done)), guestwire.ErrAborted, context.Canceled)
	fails(t, errorOf(vm.AttachTerminal(ctx, process.ID, guestwire.AttachOptions{Takeover: true})), guestwire.ErrInvalidState)
	equal(t, must(process.Signal(ctx, must(guestwire.ParseSignal("usr2")), guestwire.ScopeTree)), true)
	equal(t, must(process.WaitForExit(ctx)).String(), "killed by SIGUSR2")
}

func TestSignalNamesAreTheGuests(t *testing.T) {
	vm, ctx := connect(t)
	for signal := guestwire.SIGHUP; signal <= guestwire.SIGSYS; signal++ {
		equal(t, must(guestwire.ParseSignal(signal.Name())), signal)
	}
	names := strings.Fields(string(must(sh(ctx, vm, "for n in $(seq 31); do kill -l $n; done").Output())))
	for index, name := range names {
		// Not every shell knows the name of SIGSTKFLT.
		if signal := guestwire.Signal(index + 1); signal != guestwire.SIGSTKFLT {
			equal(t, signal.Name(), "SIG"+name)
		}
	}
	fails(t, errorOf(guestwire.ParseSignal("65")), guestwire.ErrInvalidArgument)
}
