package guestwire_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"guestwire.example/guestwire"
)

// tree is a script that starts a child, and writes the child's pid to the file $1.
const tree = `sleep 600 & echo $! > "$1"; wait`

func randomBytes(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

// bothWays runs a test of Cmd.Output twice. With no Stdin, Output makes a single call. With a Stdin of unknown length,
// it has to open a stream.
func bothWays(t *testing.T, test func(t *testing.T, output func(*guestwire.Cmd) ([]byte, error))) {
	for name, stdin := range map[string]io.Reader{"one call": nil, "streamed": io.MultiReader()} {
		t.Run(name, func(t *testing.T) {
			test(t, func(cmd *guestwire.Cmd) ([]byte, error) {
				cmd.Stdin = stdin
				out, err := cmd.Output()
				equal(t, cmd.Process != nil, stdin != nil)
				return out, err
			})
		})
	}
}

func TestOutputGivesAnExitErrorWithStderr(t *testing.T) {
	vm, ctx := connect(t)
	bothWays(t, func(t *testing.T, output func(*guestwire.Cmd) ([]byte, error)) {
		out, err := output(sh(ctx, vm, "printf out; printf err >&2; exit 7"))
		exit, _ := errors.AsType[*guestwire.ExitError](err)
		code, exited := exit.Exit.Code()
		equal(t, []any{string(out), string(exit.Stderr), code, exited, exit.Error()}, []any{"out", "err", 7, true, "exit status 7"})

		exit, _ = errors.AsType[*guestwire.ExitError](errorOf(output(sh(ctx, vm, "kill -9 $$"))))
		signal, _ := exit.Exit.Signal()
		_, hasCode := exit.Exit.Code()
		equal(t, []any{signal, hasCode, exit.Success(), exit.Error()}, []any{guestwire.SIGKILL, false, false, "killed by SIGKILL"})
	})
}

func TestOutputIsBounded(t *testing.T) {
	vm, ctx := connect(t)
	bothWays(t, func(t *testing.T, output func(*guestwire.Cmd) ([]byte, error)) {
		cmd := vm.Command(ctx, "yes")
		cmd.MaxOutputBytes = 1000
		out, err := output(cmd)
		equal(t, fails(t, err, guestwire.ErrQuotaExceeded, "MaxOutputBytes").Record.Status, guestwire.StatusCancelled)
		equal(t, string(out), strings.Repeat("y\n", 500))
	})
}

func TestOutputDoesNotWaitForChildren(t *testing.T) {
	vm, ctx := connect(t)
	bothWays(t, func(t *testing.T, output func(*guestwire.Cmd) ([]byte, error)) {
		equal(t, string(must(output(sh(ctx, vm, "sleep 600 & echo done")))), "done\n")
	})
	check(sh(ctx, vm, "sleep 600 &").Run())
}

func TestAContextStopsTheTreeBeforeTheCallReturns(t *testing.T) {
	vm, _ := connect(t)
	bothWays(t, func(t *testing.T, output func(*guestwire.Cmd) ([]byte, error)) {
		ctx, cancel := context.WithCancelCause(t.Context())
		pidFile := t.TempDir() + "/pid"
		go func() {
			written(pidFile)
			cancel(io.ErrNoProgress)
		}()
		cmd := sh(ctx, vm, `trap "" TERM; echo partial; `+tree, pidFile)
		cmd.KillGrace = 100 * time.Millisecond
		out, err := output(cmd)
		stopped := fails(t, err, guestwire.ErrAborted, context.Canceled, io.ErrNoProgress)
		equal(t, []any{string(out), stopped.Started, stopped.Record.Cause}, []any{"partial\n", guestwire.StartedYes, guestwire.CauseCancel})
		equal(t, isRunning(written(pidFile)), false)
	})
}

func TestAContextThatIsDoneStartsNothing(t *testing.T) {
	vm, _ := connect(t)
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	refused := fails(t, vm.Command(ctx, "true").Run(), guestwire.ErrAborted, context.DeadlineExceeded)
	equal(t, refused.Started, guestwire.StartedNo)
	fails(t, errorOf(vm.Executions.Get(t.Context(), refused.ExecutionID)), guestwire.ErrNotFound)
}

func TestATimeoutIsNoSuccess(t *testing.T) {
	vm, ctx := connect(t)
	cmd := vm.Command(ctx, "sleep", "600")
	cmd.Timeout = time.Millisecond
	fails(t, cmd.Run(), guestwire.ErrTimedOut)
	equal(t, cmd.Record.Status, guestwire.StatusTimedOut)
}

func TestRunCarriesEveryByteBothWays(t *testing.T) {
	vm, ctx := connect(t)
	data := randomBytes(6 << 20)
	var stdout, stderr bytes.Buffer
	cmd := sh(ctx, vm, "tee /dev/stderr")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = iotest.HalfReader(bytes.NewReader(data)), &stdout, &stderr
	check(cmd.Run())
	equal(t, [2]bool{bytes.Equal(stdout.Bytes(), data), bytes.Equal(stderr.Bytes(), data)}, [2]bool{true, true})
}

func TestOneWriterGetsBothStreamsInTrueOrder(t *testing.T) {
	vm, ctx := connect(t)
	const line = "echo 1; echo 2 >&2; echo 3"
	var both bytes.Buffer
	cmd := sh(ctx, vm, line)
	cmd.Stdout, cmd.Stderr = &both, &both
	check(cmd.Run())
	equal(t, both.String(), "1\n2\n3\n")
	equal(t, string(must(sh(ctx, vm, line).CombinedOutput())), "1\n2\n3\n")
}

func TestPipesWorkBeforeTheStartAndAfterTheWait(t *testing.T) {
	vm, ctx := connect(t)
	cmd := vm.Command(ctx, "sort")
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	must(io.WriteString(stdin, "b\na\n"))
	check(stdin.Close())
	check(cmd.Run())
	equal(t, string(must(io.ReadAll(stdout))), "a\nb\n")
}

func TestAFailedStartReachesThePipes(t *testing.T) {
	vm, ctx := connect(t)
	cmd := vm.Command(ctx, "no-such-program")
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	equal(t, fails(t, cmd.Start(), guestwire.ErrStartFailed, exec.ErrNotFound).Started, guestwire.StartedNo)
	fails(t, errorOf(io.ReadAll(stdout)), guestwire.ErrStartFailed)
	fails(t, errorOf(stdin.Write([]byte("x"))), guestwire.ErrStartFailed)
}

func TestInputThatIsNotReadIsNoError(t *testing.T) {
	vm, ctx := connect(t)
	silent, open, _ := os.Pipe()
	defer open.Close()
	for _, stdin := range []io.Reader{rand.Reader, silent} {
		cmd := vm.Command(ctx, "true")
		cmd.Stdin = stdin
		check(cmd.Run())
	}
}

func TestAFailingReaderOrWriterStopsTheProgram(t *testing.T) {
	vm, ctx := connect(t)
	cmd := vm.Command(ctx, "cat")
	cmd.Stdin = io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
	equal(t, cmd.Run(), io.ErrUnexpectedEOF)
	equal(t, []any{cmd.Record.Status, cmd.Record.Input.Ended}, []any{guestwire.StatusCancelled, false})

	closed, writer := io.Pipe()
	closed.Close()
	cmd = vm.Command(ctx, "yes")
	cmd.Stdout = writer
	equal(t, cmd.Run(), io.ErrClosedPipe)
	equal(t, cmd.Record.Status, guestwire.StatusCancelled)
}

func TestSettingsReachTheProgram(t *testing.T) {
	vm, ctx := connect(t)
	cmd := sh(ctx, vm, `printf '%s|%s|%s|' "$1" "$A" "${PWD##*/}"; ulimit -n`, "\xff")
	cmd.Env, cmd.Dir = []string{"A=first", "A=b=c"}, t.TempDir()+"/\xfe"
	cmd.Limits.Rlimits = map[string]guestwire.Rlimit{"nofile": {Soft: 99, Hard: 100}}
	cmd.AbandonAfter, cmd.Timeout = guestwire.Forever, guestwire.Forever
	check(os.Mkdir(cmd.Dir, 0o755))
	equal(t, string(must(cmd.Output())), "\xff|b=c|\xfe|99\n")
}

func TestMisuseIsRefused(t *testing.T) {
	vm, ctx := connect(t)
	for words, spoil := range map[string]func(*guestwire.Cmd){
		"index 1":        func(cmd *guestwire.Cmd) { cmd.Env = []string{"A=b", "secret"} },
		"UTF-8":          func(cmd *guestwire.Cmd) { cmd.Labels = map[string]string{"a": "\xff"} },
		"needs Capture":  func(cmd *guestwire.Cmd) { cmd.Truncate = true },
		"means no owner": func(cmd *guestwire.Cmd) { cmd.Detached, cmd.OwnerKey = true, "key" },
		"timeout_ms":     func(cmd *guestwire.Cmd) { cmd.Timeout = 100 * 24 * time.Hour },
	} {
		cmd := vm.Command(ctx, "true")
		spoil(cmd)
		fails(t, cmd.Run(), guestwire.ErrInvalidArgument, words)
	}
	for field, set := range map[string]func(*guestwire.Cmd){
		"Detached":  func(cmd *guestwire.Cmd) { cmd.Detached = true },
		"OwnerKey":  func(cmd *guestwire.Cmd) { cmd.OwnerKey = "key" },
		"ManualAck": func(cmd *guestwire.Cmd) { cmd.ManualAck = true },
	} {
		cmd := vm.Command(ctx, "true")
		set(cmd)
		fails(t, errorOf(cmd.Capture()), guestwire.ErrInvalidArgument, field+" needs Start or Spawn")
	}
	cmd := vm.Command(ctx, "true")
	fails(t, cmd.Wait(), guestwire.ErrInvalidState)
	cmd.Stdout = io.Discard
	fails(t, errorOf(cmd.StdoutPipe()), guestwire.ErrInvalidState)
	fails(t, errorOf(cmd.Output()), guestwire.ErrInvalidState)
	check(cmd.Run())
	fails(t, cmd.Run(), guestwire.ErrInvalidState, "already started")
	fails(t, new(guestwire.Cmd).Run(), guestwire.ErrInvalidState)
}
