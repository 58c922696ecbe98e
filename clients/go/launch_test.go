package guestwire_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"guestwire.example/guestwire"
)

// If this variable holds a launcher's shell line, the test binary runs no tests. It launches a guest with that line,
// and then waits to be killed.
const launchVariable = "GUESTWIRE_TEST_LAUNCH"

func launchAndWait(line string) {
	launched := make(chan *guestwire.VM)
	go func() {
		// Go ends a locked thread when its goroutine returns. The guest must outlive the thread that launched it, which
		// it would not if the client relied on PR_SET_PDEATHSIG.
		runtime.LockOSThread()
		launched <- must(guestwire.Launch(context.Background(), "sh", "-c", line))
	}()
	check((<-launched).Command(context.Background(), "sleep", "0.2").Run())
	fmt.Println()
	time.Sleep(time.Hour)
}

// A shell starts a background job with SIGINT ignored, and children inherit that. If the tests were started in that
// way, no launcher could trap SIGINT. Installing a handler here gives children the default action again.
func init() {
	if signal.Ignored(os.Interrupt) {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
}

// A tidyLauncher is a shell script that runs a background sleep in place of a guest. The sleep ignores SIGINT. On
// SIGINT the launcher cleans up: it prints to both streams, pauses, and then writes the file "tidied".
type tidyLauncher struct{ dir string }

func (l tidyLauncher) printing(target string) string {
	return "cd " + l.dir + `
		sleep 300 &
		trap 'echo tidying; echo tidying >&2; sleep 0.1; echo more; echo more >&2; echo yes >tidied; exit' INT
		echo $$ $! >pids; echo ` + target + "; wait"
}

func (l tidyLauncher) isRunning() bool {
	return slices.ContainsFunc(strings.Fields(written(l.dir+"/pids")), func(pid string) bool { return isRunning(pid) })
}

func (l tidyLauncher) hasTidied(t *testing.T) {
	t.Helper()
	equal(t, errorOf(os.Stat(l.dir+"/tidied")), nil)
	equal(t, l.isRunning(), false)
}

func TestALaunchedGuestOutlivesItsContextAndEndsWithDisposeOrClose(t *testing.T) {
	t.Parallel()
	for _, end := range []func(*guestwire.VM) error{
		func(vm *guestwire.VM) error { return vm.Dispose(t.Context()) }, (*guestwire.VM).Close,
	} {
		tidy := tidyLauncher{t.TempDir()}
		ctx, cancel := context.WithCancel(t.Context())
		vm := must(guestwire.Launch(ctx, "sh", "-c", tidy.printing(shared.target)))
		cancel()
		check(vm.Command(t.Context(), "sleep", "0.1").Run())
		equal(t, tidy.isRunning(), true)
		check(end(vm))
		tidy.hasTidied(t)
		check(end(vm))
		fails(t, vm.Command(t.Context(), "true").Run(), guestwire.ErrAborted)
	}
}

func TestACancelledLaunchIsTidiedUpBeforeItReturns(t *testing.T) {
	t.Parallel()
	for _, printed := range []string{"", "unix:/nonexistent/s"} {
		tidy := tidyLauncher{t.TempDir()}
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			written(tidy.dir + "/pids")
			cancel()
		}()
		fails(t, errorOf(guestwire.Launch(ctx, "sh", "-c", tidy.printing(printed))), guestwire.ErrAborted, context.Canceled)
		tidy.hasTidied(t)
	}
}

func TestALauncherTidiesUpAfterItsCallerIsKilled(t *testing.T) {
	t.Parallel()
	tidy := tidyLauncher{t.TempDir()}
	// The shell starts a background job, and then execs the test binary, which launches the guest. When the test closes
	// the input, the job sends SIGKILL to their whole process group.
	group := exec.Command("sh", "-c", `exec 3<&0; (read _ <&3; kill -KILL -$$) & exec "$0"`, must(os.Executable()))
	group.Env = append(os.Environ(), launchVariable+"="+tidy.printing(shared.target))
	group.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, output := must(group.StdinPipe()), must(group.StdoutPipe())
	check(group.Start())
	readLine(output)
	equal(t, tidy.isRunning(), true)
	input.Close()
	group.Wait()
	until(func() bool { return !tidy.isRunning() })
	tidy.hasTidied(t)
}

func TestALaunchersFloodBlocksNobodyAndItsDeathIsNamed(t *testing.T) {
	t.Parallel()
	ctx, fifo := t.Context(), t.TempDir()+"/go"
	check(syscall.Mkfifo(fifo, 0o600))
	const line = `printf '\357\273\277\r\n %s\r\n' "$1"; head -c 5000000 /dev/zero; head -c 5000000 /dev/zero >&2
		read _ <"$2"; printf 'disk \033full' >&2; exit 3`
	config := guestwire.Config{Reconnect: guestwire.Forever}
	vm := must(guestwire.Launcher{Command: []string{"sh", "-c", line, "sh", shared.target, fifo}, Config: config}.Launch(ctx))
	equal(t, vm.Target(), shared.target)
	streamed := vm.Command(ctx, "sleep", "300")
	check(streamed.Start())
	const words = "the launcher exited with code 3. Its last words:\ndisk full"
	fails(t, sh(ctx, vm, `echo >"$1"; sleep 300`, fifo).Run(), guestwire.ErrUnavailable, words)
	fails(t, streamed.Wait(), guestwire.ErrUnavailable, words)
	fails(t, errorOf(vm.Files.ReadFile(ctx, "x")), guestwire.ErrUnavailable, words)
	check(vm.Dispose(ctx))
}

func TestABadLauncherGetsAShortAndClearError(t *testing.T) {
	t.Parallel()
	for line, wanted := range map[string][]any{
		"echo no KVM >&2; exit 4":    {guestwire.ErrUnavailable, "code 4 before it printed a target. Its last words:\nno KVM"},
		"echo unix:/nonexistent/s":   {guestwire.ErrUnavailable, "before its guest answered: it must run until it is interrupted"},
		"kill -KILL $PPID":           {guestwire.ErrUnavailable, "the launcher was killed before"},
		"echo Booting...; sleep 300": {guestwire.ErrInvalidArgument, `it printed a bad target "Booting..."`},
		`yes | tr -d '\n'`:           {guestwire.ErrInvalidArgument, `it printed a bad target "yyy`},
		"\x00":                       {guestwire.ErrInvalidArgument, "holds a NUL"},
	} {
		err := fails(t, errorOf(guestwire.Launch(t.Context(), "sh", "-c", line)), wanted...)
		equal(t, len(err.Message) < 10_000, true)
	}
	fails(t, errorOf(guestwire.Launch(t.Context(), "/nonexistent/launcher")), guestwire.ErrUnavailable, "/nonexistent/launcher")
	hanging := guestwire.Launcher{Command: []string{"sleep", "300"}, Config: guestwire.Config{Wait: 50 * time.Millisecond}}
	fails(t, errorOf(hanging.Launch(t.Context())), guestwire.ErrTimedOut, "did not print a line with a target within 50ms")
	hanging.Image = "app.tar"
	fails(t, errorOf(hanging.Launch(t.Context())), guestwire.ErrInvalidArgument, "is for the default command")
}

func TestTheDefaultLauncherGetsTheImageAndTheToken(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	check(os.WriteFile(dir+"/guestwire", []byte("#!/bin/sh\nprintf '[%s]' \"$@\" \"$GUESTWIRE_TOKEN\" >&2; exit 127"), 0o755))
	_, err := guestwire.Launcher{Image: "my $app.tar", Config: guestwire.Config{Token: "secret"}}.Launch(t.Context())
	fails(t, err, "put the guestwire command", "[vm][start][--image=my $app.tar][secret]")
}
