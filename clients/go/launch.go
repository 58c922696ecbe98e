package guestwire

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"guestwire.example/guestwire/internal/launcher"
	"guestwire.example/guestwire/internal/transport"
)

const (
	statusNotFound = 127
	shownJunkBytes = 200
)

// A Launcher says how to get a fresh guest. The zero value runs "guestwire vm start".
type Launcher struct {
	// Command is a program, with its arguments, that prints a target and runs until it is interrupted.
	Command []string
	// Image is a container image or a root folder for the default command to boot.
	Image string
	// StopGrace is how long the command may take to clean up after SIGINT. Default 30 s.
	StopGrace time.Duration
	// Config holds the settings of the connection. Here its Wait covers both starting the command and booting the
	// guest, and defaults to 15 minutes. Its Token is also passed to the command, as GUESTWIRE_TOKEN.
	Config Config
}

// Launch is [Launcher.Launch] with the default settings. With no command, it runs "guestwire vm start".
func Launch(ctx context.Context, command ...string) (*VM, error) {
	return Launcher{Command: command}.Launch(ctx)
}

// Launch runs the command, and connects to the target that it prints. The context applies only until then. The guest is
// stopped by the VM's Dispose or Close, or when this process ends, even by a crash. If Launch fails, the command has
// been stopped.
func (l Launcher) Launch(ctx context.Context) (*VM, error) {
	argv, err := l.argv()
	if err != nil {
		return nil, err
	}
	if err := l.check(); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, aborted(ctx)
	}
	env := os.Environ()
	if l.Config.Token != "" {
		env = append(env, "GUESTWIRE_TOKEN="+l.Config.Token)
	}
	l.StopGrace = orDefault(l.StopGrace, 30*time.Second)
	process, err := launcher.Start(argv, env, l.StopGrace)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, newError(ErrUnsupported, "a launcher needs Linux or macOS: start the guest yourself, and use Connect")
	} else if err != nil {
		return nil, &Error{Code: ErrIOFailed, Message: "the launcher could not be started: " + err.Error(), Err: err}
	}
	vm, err := l.connect(ctx, process)
	if err != nil {
		process.Stop()
		return nil, err
	}
	vm.launched = newLaunchedGuest(vm, process, l.StopGrace)
	return vm, nil
}

func (l Launcher) argv() ([]string, error) {
	switch {
	case strings.ContainsRune(l.Image, 0):
		return nil, invalid("Image", "holds a NUL")
	case len(l.Command) == 0 && l.Image == "":
		return []string{"guestwire", "vm", "start"}, nil
	case len(l.Command) == 0:
		return []string{"guestwire", "vm", "start", "--image=" + l.Image}, nil
	case l.Image != "":
		return nil, invalid("Image", "is for the default command: name it in your Command's own arguments")
	case l.Command[0] == "":
		return nil, invalid("Command", "names no program: give one that prints a target, or nil for guestwire vm start")
	case slices.ContainsFunc(l.Command, func(word string) bool { return strings.ContainsRune(word, 0) }):
		return nil, invalid("Command", "holds a NUL")
	}
	return l.Command, nil
}

func (l Launcher) check() error {
	if l.Config.Wait < 0 {
		return invalid("Wait", "is %v: give more than 0, or Forever", l.Config.Wait)
	}
	return l.Config.check()
}

// connect waits for the launcher's target and connects to it. It gives up when the launcher ends, when Wait has passed,
// or when the caller's context is done.
func (l Launcher) connect(caller context.Context, process *launcher.Process) (*VM, error) {
	wait := orDefault(l.Config.Wait, 15*time.Minute)
	ctx, cancel := context.WithTimeout(caller, wait)
	defer cancel()
	go func() {
		select {
		case <-process.Ended:
			cancel()
		case <-ctx.Done():
		}
	}()

	var target string
	select {
	case target = <-process.FirstLine:
	case <-ctx.Done():
		if len(process.FirstLine) > 0 {
			target = <-process.FirstLine
		}
	}
	if target != "" {
		if _, err := transport.ParseTarget(target); err != nil {
			return nil, notATarget(process, target, err)
		}
		l.Config.Wait = Forever
		if vm, err := l.Config.Connect(ctx, target); err == nil || ctx.Err() == nil {
			return vm, err
		}
	}
	switch {
	case caller.Err() != nil:
		return nil, aborted(caller)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, lateLaunch(process, target, wait)
	}
	return nil, l.earlyEnd(process, target)
}

func notATarget(process *launcher.Process, line string, cause error) error {
	why := strings.Replace(cause.Error(), strconv.Quote(line), strconv.Quote(line[:min(len(line), shownJunkBytes)]), 1)
	problem := "the launcher must print a target first, and anything else on stderr; it printed a " + why
	return &Error{Code: ErrInvalidArgument, Message: process.WithOutput(problem), Field: "Command"}
}

func lateLaunch(process *launcher.Process, target string, wait time.Duration) error {
	problem := "the launcher did not print a line with a target"
	if target != "" {
		problem = fmt.Sprintf("the launcher printed %q, but no agent answered there", target)
	}
	problem += fmt.Sprintf(" within %v: raise Wait if it needs longer", wait)
	return &Error{Code: ErrTimedOut, Message: process.WithOutput(problem)}
}

func (l Launcher) earlyEnd(process *launcher.Process, target string) error {
	problem := process.Ending() + " before its guest answered"
	if target == "" {
		problem = process.Ending() + " before it printed a target"
	}
	if status, exited := process.Status(); exited && status == 0 {
		problem += ": it must run until it is interrupted"
	} else if status == statusNotFound && len(l.Command) == 0 {
		problem += ": put the guestwire command, which comes with the npm package, on PATH"
	}
	return &Error{Code: ErrUnavailable, Message: process.WithOutput(problem)}
}

// A launchedGuest ties a VM and its launcher together: the end of either ends the other.
type launchedGuest struct {
	begin func()
	done  chan struct{}
	err   error
}

func newLaunchedGuest(vm *VM, process *launcher.Process, grace time.Duration) *launchedGuest {
	g := &launchedGuest{done: make(chan struct{})}
	go func() {
		select {
		case <-process.Ended:
			// Without this, calls would go on redialling a guest that is gone.
			message := fmt.Sprintf("lost the connection to %s: %s", vm.Target(), process.WithOutput(process.Ending()))
			vm.channel.endLife(clientCause{&Error{Code: ErrUnavailable, Message: message, origin: fromDeadEnd}})
		case <-vm.channel.life.Done():
		}
	}()
	g.begin = sync.OnceFunc(func() {
		go func() {
			defer close(g.done)
			// The guest is about to be stopped, so do not give it the usual time to answer.
			shutdown, cancel := context.WithTimeout(vm.channel.life, farewellWait)
			defer cancel()
			context.AfterFunc(shutdown, func() { vm.channel.endLife(clientCause{vm.channel.closedByCaller()}) })
			vm.stopAndFreeAll(shutdown)
			vm.close(shutdown)
			if process.Stop() {
				problem := fmt.Sprintf("the launcher did not end within %v and was killed, so its guest may be left", grace)
				g.err = &Error{Code: ErrTimedOut, Message: process.WithOutput(problem + ": raise StopGrace if it needs longer")}
			}
		}()
	})
	return g
}

// end stops the guest and waits for that. If the context ends the wait, the stop continues in the background.
func (g *launchedGuest) end(ctx context.Context) error {
	g.begin()
	select {
	case <-g.done:
		return g.err
	case <-ctx.Done():
		return aborted(ctx)
	}
}
