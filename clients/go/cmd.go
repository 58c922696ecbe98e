package guestwire

import (
	"context"
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"sync"
	"time"

	"guestwire.example/guestwire/internal/bulk"
)

// A Cmd is a command to run in the guest, as [os/exec.Cmd] is one on the host. Make it with [VM.Command], [VM.Shell] or
// [VM.Script], and use it once.
//
// When its context is done the whole tree is stopped, and only then does the call return [ErrAborted].
type Cmd struct {
	// Args holds the program, and then its arguments. They reach it unchanged, and need not be UTF-8. A name is
	// looked up on the command's own PATH.
	Args []string
	// Script, unless nil, is put in a private file. What runs is then: Args... FILE ScriptArgs...
	Script     []byte
	ScriptArgs []string
	// ShellText says that Args is a shell, "-c" or "-lc", and the text to run. The text may then be as long as a
	// script, and a PATH in Env outlasts the login profile. [VM.Shell] sets it. With a Script, and a shell and "-l" as
	// Args, it keeps the PATH in the same way.
	ShellText bool
	// Env holds variables as "NAME=value". Unlike in os/exec, they are laid over the guest's defaults.
	Env []string
	// Dir is absolute. Default: the workspace.
	Dir string
	// User is a name or uid, with an optional ":group".
	User string

	// Stdin is the input. Default: none. If reading it fails, the program is stopped and sees no end of file.
	Stdin io.Reader
	// Stdout and Stderr get the output, or drop it if nil. If they are the same writer, it gets both in true order.
	// If a write fails, the program is stopped.
	Stdout, Stderr io.Writer
	// MergeStderr sends stderr down stdout's pipe.
	MergeStderr bool

	// Name is a handle for people, which every call by id also takes. It is free again once the execution has ended,
	// and until then another start with it is [ErrAlreadyExists].
	Name string
	// Session is the name of a session to run in. [Session.Line] sets it. Dir and Env then hold for this line alone.
	Session string
	// Background is as "&" in a shell: the line sees its Session, and changes nothing in it.
	Background bool

	// ID identifies the execution. The same ID and command never run twice. Default: a random one.
	ID string
	// GeneratedID says that ID was made up at random, so the guest need not remember it until it reboots.
	GeneratedID bool
	// InstanceID is the agent's instance under which ID was first used, when another process repeats a start.
	InstanceID string
	// Labels are for finding it with [Executions.List].
	Labels map[string]string

	// Timeout is a deadline that the guest keeps, also if this process dies. Default: 10 minutes for Output,
	// CombinedOutput and Capture, and otherwise none. Forever is none.
	Timeout time.Duration
	// KillGrace is the time from SIGTERM to SIGKILL when it is stopped. Default 2 s.
	KillGrace time.Duration
	// WaitDelay bounds the wait for the stop, and for Stdout and Stderr, once the context is done. Default: no bound
	// but [Config.Reconnect].
	WaitDelay time.Duration
	// AbandonAfter is how long this caller may be gone before it is stopped, or Forever. Default 5 minutes.
	AbandonAfter time.Duration
	// AfterExit says what becomes of children that outlive the program. Default: AfterExitFollow where output is
	// streamed to the caller and there is no terminal, and otherwise AfterExitLeave.
	AfterExit AfterExit
	Limits    Limits

	// MaxOutputBytes bounds both streams together for Output, CombinedOutput and Capture. Past it the program is
	// stopped, with [ErrQuotaExceeded]. Default 1 MiB.
	MaxOutputBytes int64
	// Truncate makes Capture run on past MaxOutputBytes, and keep the head and the tail.
	Truncate bool

	// Detached gives it no owner: it never blocks, and outlives its context and [VM.Dispose].
	Detached bool
	// OwnerKey lets whoever knows it resume as the owner. Default: a random one.
	OwnerKey string
	// RetainBytes is how much of the newest output stays readable as history. Negative is none. Default: 16 MiB
	// if it is detached or has an ID, and otherwise 2 MiB.
	RetainBytes int64
	// ManualAck makes the guest keep output until [Process.Ack] is called for it.
	ManualAck bool
	// OnGap lets reading go on past output that is no longer kept. See [AttachOptions].
	OnGap func(Event)

	// Process is set once the program has started, unless a single call runs it to its end.
	Process *Process
	// Record is the final record. It is set when the program has been waited for.
	Record *Record

	vm  *VM
	ctx context.Context
	// process exists before the start if a pipe needs it.
	process      *Process
	inputPiped   bool
	outputPiped  [2]bool
	used, waited bool
	copying      sync.WaitGroup
	copyFailure  chan error
}

// Command returns a Cmd that runs the named program, with no shell.
func (vm *VM) Command(ctx context.Context, name string, args ...string) *Cmd {
	return &Cmd{Args: append([]string{name}, args...), vm: vm, ctx: ctx}
}

// Shell returns a Cmd that runs /bin/sh -lc line. Set its Args[1] to "-c" for a shell that reads no login profile.
func (vm *VM) Shell(ctx context.Context, line string) *Cmd {
	cmd := vm.Command(ctx, "/bin/sh", "-lc", line)
	cmd.ShellText = true
	return cmd
}

// Script returns a Cmd that runs a script of up to 16 MiB, verbatim, with stdin left free. Set its Args for another
// interpreter than /bin/sh.
func (vm *VM) Script(ctx context.Context, script string, args ...string) *Cmd {
	cmd := vm.Command(ctx, "/bin/sh")
	cmd.Script, cmd.ScriptArgs = []byte(script), args
	return cmd
}

// String is for people, and is not fit for a shell.
func (c *Cmd) String() string { return strings.Join(c.Args, " ") }

// Run starts the program and waits for it.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Start returns as soon as the program has started. If it cannot be, the error is [ErrStartFailed].
func (c *Cmd) Start() error {
	settings := streamSettings{
		openInput: c.inputPiped || c.Stdin != nil,
		wanted:    [2]bool{c.outputPiped[0] || c.Stdout != nil, c.outputPiped[1] || c.Stderr != nil},
	}
	if sameWriter(c.Stdout, c.Stderr) {
		settings.merge, settings.wanted[1] = true, false
	}
	return c.start(settings)
}

// Wait waits until the status is final, and Stdout and Stderr have all of the output. It returns nil for an exit with
// code 0, an [*ExitError] for any other ending of the program's own, and an [*Error] if it was stopped.
//
// As in os/exec, it also waits for a read of Stdin to return, unless that is an [*os.File]. Unlike there, what a pipe
// holds can still be read afterwards.
func (c *Cmd) Wait() error {
	if c.Process == nil || c.waited {
		return newError(ErrInvalidState, "Wait needs a Cmd that was started, and not yet waited for")
	}
	c.waited = true
	// When the command's context ends, an owned execution is stopped, and that ends this wait. A detached execution
	// runs on, so the wait itself must be ended.
	ctx, giveUp := context.WithCancelCause(context.Background())
	defer giveUp(nil)
	defer context.AfterFunc(c.ctx, func() {
		if c.Process.OwnerKey() == "" {
			giveUp(clientCause{aborted(c.ctx)})
		}
	})()
	record, err := c.Process.Wait(ctx)
	if err != nil {
		c.Process.close(err)
	}
	c.Record = record
	copyFailure := c.awaitCopies()
	switch {
	case err != nil:
		return err
	case record.Cause == CauseCancel && c.ctx.Err() != nil:
		return record.blame(aborted(c.ctx))
	case copyFailure != nil:
		return copyFailure
	}
	return errorOfEnding(record, nil)
}

func errorOfEnding(record *Record, stderr []byte) error {
	switch {
	case record.Success():
		return nil
	case record.Status == StatusExited:
		return &ExitError{Record: record, Stderr: stderr}
	}
	return record.stopError()
}

// StdinPipe returns the program's input. Writes go at the pace that it reads, and Close ends the input.
func (c *Cmd) StdinPipe() (io.WriteCloser, error) {
	if err := c.claimPipe("Stdin", &c.inputPiped, c.Stdin != nil); err != nil {
		return nil, err
	}
	return c.process.Stdin(), nil
}

// StdoutPipe returns the program's output. See [Process.Stdout].
func (c *Cmd) StdoutPipe() (io.ReadCloser, error) {
	if err := c.claimPipe("Stdout", &c.outputPiped[0], c.Stdout != nil); err != nil {
		return nil, err
	}
	return c.process.Stdout(), nil
}

// StderrPipe is like StdoutPipe.
func (c *Cmd) StderrPipe() (io.ReadCloser, error) {
	if err := c.claimPipe("Stderr", &c.outputPiped[1], c.Stderr != nil); err != nil {
		return nil, err
	}
	return c.process.Stderr(), nil
}

func (c *Cmd) claimPipe(name string, piped *bool, set bool) error {
	if err := c.checkUnused(); err != nil {
		return err
	}
	if *piped || set {
		return newError(ErrInvalidState, "%s is already set", name)
	}
	if *piped = true; c.process == nil {
		c.process = c.vm.newProcess()
	}
	return nil
}

func (c *Cmd) checkUnused() error {
	if c.vm == nil || c.ctx == nil {
		return newError(ErrInvalidState, "a Cmd must be made by Command, Shell or Script, with a context")
	}
	if c.used {
		return newError(ErrInvalidState, "this Cmd was already started")
	}
	return nil
}

func (c *Cmd) startCopies(settings streamSettings) {
	p := c.Process
	c.copyFailure = make(chan error, 1)
	failed := func(err error) {
		select {
		case c.copyFailure <- err:
		default:
		}
		if !c.Detached && !p.over() {
			p.Cancel(context.WithoutCancel(c.ctx))
		}
	}
	for index, writer := range []io.Writer{c.Stdout, c.Stderr} {
		if writer != nil && settings.wanted[index] {
			c.copying.Go(func() {
				reader := outputReader{p, &p.output.queues[index]}
				if _, err := reader.WriteTo(writer); err != nil {
					reader.Close()
					failed(err)
				}
			})
		}
	}
	if c.Stdin == nil {
		return
	}
	_, isFile := c.Stdin.(*os.File)
	if !isFile {
		c.copying.Add(1)
	}
	copyInput := func() {
		if !isFile {
			defer c.copying.Done()
		}
		if err := p.copyInput(c.Stdin); err != nil {
			failed(err)
		}
	}
	if c.Detached {
		c.vm.detachedInputs.copy(p, copyInput)
	} else {
		go copyInput()
	}
}

func (c *Cmd) awaitCopies() error {
	copied := make(chan struct{})
	go func() {
		c.copying.Wait()
		close(copied)
	}()
	select {
	case <-copied:
	case <-c.ctx.Done():
		select {
		case <-copied:
		case <-time.After(orDefault(c.WaitDelay, longestWait)):
			return aborted(c.ctx)
		}
	}
	select {
	case err := <-c.copyFailure:
		return err
	default:
		return nil
	}
}

// copyInput returns the source's failure, or the connection's. A program need not read all of its input.
func (p *Process) copyInput(source io.Reader) error {
	var err error
	// A repeated start may find that some of the input is there already.
	if state := p.Record().Input; state != nil && state.Offset > 0 {
		_, err = io.CopyN(io.Discard, source, state.Offset)
	}
	if err == nil {
		_, err = bulk.Copy(p.Stdin(), source)
	}
	if err == nil || err == io.EOF {
		err = p.Stdin().Close()
	}
	if own, ok := errors.AsType[*Error](err); ok && own.ExecutionID == p.ID && own.Errno == "EPIPE" {
		return nil
	}
	return err
}

func sameWriter(a, b io.Writer) bool {
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}
