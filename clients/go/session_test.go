package guestwire_test

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"guestwire.example/guestwire"
)

func TestASessionsLineIsAnOrdinaryCmd(t *testing.T) {
	vm, ctx := connect(t)
	session := must(vm.OpenSession(ctx, guestwire.SessionOptions{Dir: "/usr", Env: []string{"A=1"}, NoLogin: true}))
	reading := session.Line(ctx, "read B; export B")
	reading.Stdin = strings.NewReader("2\n")
	check(reading.Run())
	check(session.Line(ctx, "").Run())
	exit, _ := errors.AsType[*guestwire.ExitError](session.Line(ctx, "exit 3").Run())
	equal(t, []string{exit.Error(), exit.Session}, []string{"exit status 3", session.Name})

	background := session.Line(ctx, "cd /; A=changed")
	background.Background = true
	check(background.Run())
	words := vm.Command(ctx, "sh", "-c", `echo "$A $B $PWD $0"`, "a b")
	words.Session = session.Name
	equal(t, string(must(words.Output())), "1 2 /usr a b\n")

	check(session.Close(ctx))
	fails(t, session.Line(ctx, "true").Run(), guestwire.ErrNotFound)
	stray := vm.Command(ctx, "true")
	stray.Background = true
	fails(t, stray.Run(), guestwire.ErrInvalidArgument, "Background needs a Session")
}

func TestErrorsNameTheOptionAndTheLine(t *testing.T) {
	vm, ctx := connect(t)
	tooLong := vm.Command(ctx, "true")
	tooLong.Timeout = 1000 * time.Hour
	equal(t, fails(t, errorOf(tooLong.Output()), guestwire.ErrInvalidArgument, "Timeout has 1000h0m0s").Field, "timeout_ms")
	relative := vm.Command(ctx, "true")
	relative.Dir = "timeout_ms"
	fails(t, relative.Run(), `Dir "timeout_ms" is relative`)

	session := must(vm.OpenSession(ctx, guestwire.SessionOptions{}))
	for _, slow := range []*guestwire.Cmd{vm.Shell(ctx, "sleep 600"), session.Line(ctx, "sleep 600")} {
		slow.Timeout = 50 * time.Millisecond
		fails(t, slow.Run(), guestwire.ErrTimedOut, `"sleep 600" was stopped`)
	}
}

func TestAWaitForReadinessEndsWithItsContext(t *testing.T) {
	vm, ctx := connect(t)
	process := must(sh(ctx, vm, "echo warming UP; sleep 600").Spawn())
	equal(t, must(process.WaitForMatch(ctx, regexp.MustCompile(`(?i)up$`))), "warming UP")

	short, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	late := fails(t, process.WaitForPort(short, "unix", "never.sock"), guestwire.ErrTimedOut, context.DeadlineExceeded, `"warming UP"`)
	equal(t, []any{string(late.LastOutput), late.Record.Status}, []any{"warming UP\n", guestwire.StatusRunning})

	cancelled, cancel := context.WithCancel(ctx)
	time.AfterFunc(20*time.Millisecond, cancel)
	fails(t, errorOf(process.WaitForOutput(cancelled, "never")), guestwire.ErrAborted, context.Canceled)
	equal(t, readLine(process.Stdout()), "warming UP\n")
}
