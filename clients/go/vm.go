// Package guestwire runs commands inside a Linux VM, through its guestwire agent. A command never runs twice, all of
// its output arrives, its exit status comes from the kernel, and stopping it leaves no process behind. The API is
// shaped like [os/exec]:
//
//	vm, err := guestwire.Connect(ctx, "hvsock:/run/vm1/v.sock")
//	...
//	defer vm.Dispose(ctx)
//	out, err := vm.Command(ctx, "uname", "-m").Output()
//
// Calls survive a lost connection: the client reconnects and resumes, and the caller sees only a delay. The guest is
// not trusted: whatever it sends, the client's memory stays bounded. A call that fails returns an [*Error].
package guestwire

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"net"
	"regexp"
	"slices"
	"sync"
	"time"

	"guestwire.example/guestwire/internal/transport"
)

// lastOutputWait is how long Dispose waits for the last output of the executions that it stopped.
const lastOutputWait = 2 * time.Second

var tokenPattern = regexp.MustCompile(`^[!-~]*$`)

// A Config holds the settings of a connection. The zero value has the defaults.
type Config struct {
	// Token is the bearer token, for an agent that has one.
	Token string
	// RootCAs are the certificates to trust for https:, in place of the system's.
	RootCAs *x509.CertPool
	// Wait is how long Connect keeps trying, since the guest may still be booting. NoWait tries once. Default 30 s.
	Wait time.Duration
	// Reconnect is how long calls wait for a lost connection to come back. Default 2 minutes.
	Reconnect time.Duration
	// Silence is how long a connection may be silent, despite pings, before it counts as dead. Default 45 s.
	Silence time.Duration
	// OnConnection is called with the error when calls lose their connection, and with nil when it is restored.
	OnConnection func(error)
	// Dial replaces the built-in dialers, for a VMM that provides its own connections. The target is then only a label.
	Dial func(context.Context) (net.Conn, error)
}

// A VM is a connection to a guest. It is safe for concurrent use, and must be ended with Close or Dispose.
type VM struct {
	// Executions controls executions by id or name, whichever client started them.
	Executions Executions
	// Files reads and changes files in the guest.
	Files Files

	channel         *channel
	starts          starts
	held            heldOutput
	detachedInputs  detachedInputs
	unnamedSessions cleanups
	closing         sync.Once
	// launched is set for a VM from Launch.
	launched *launchedGuest

	mu sync.Mutex
	// streaming holds the processes with an open stream.
	streaming map[*Process]bool
}

// Connect is [Config.Connect] with the default settings.
func Connect(ctx context.Context, target string) (*VM, error) {
	return Config{}.Connect(ctx, target)
}

// Connect waits until the agent at target answers. The context bounds only that wait. A target is one of:
//
//	vsock:CID[:PORT]      AF_VSOCK, on a Linux host
//	hvsock:/path[:PORT]   a VMM's hybrid vsock socket
//	unix:/path
//	http://HOST:PORT, https://HOST
//	command:SHELL-STRING  the stdin and stdout of a command, such as ssh
//	local:                a private agent on this Linux machine, with no isolation
func (c Config) Connect(ctx context.Context, target string) (*VM, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	c.Wait = orDefault(c.Wait, 30*time.Second)
	c.Reconnect = orDefault(c.Reconnect, 2*time.Minute)
	c.Silence = orDefault(c.Silence, 45*time.Second)
	baseURL := transport.PlainBaseURL
	if c.Dial == nil {
		parsed, err := transport.ParseTarget(target)
		if err != nil {
			return nil, &Error{Code: ErrInvalidArgument, Message: err.Error(), Field: "target"}
		}
		baseURL = parsed.BaseURL
		c.Dial = func(ctx context.Context) (net.Conn, error) { return parsed.Dial(ctx, c.RootCAs) }
	}
	ch := newChannel(target, baseURL, transport.NewLink(c.Dial, c.Silence), c)
	if err := ch.open(ctx, c.Wait); err != nil {
		ch.close(err)
		return nil, err
	}
	return &VM{
		Executions: Executions{channel: ch, takesNames: true},
		Files:      Files{channel: ch},
		channel:    ch,
		starts:     starts{channel: ch, live: map[*start]bool{}, pruneAt: pruneInterval},
		streaming:  map[*Process]bool{},
	}, nil
}

func (c Config) check() error {
	if c.Silence < 0 {
		return invalid("Silence", "is %v: give more than 0, or Forever", c.Silence)
	}
	return checkToken(c.Token)
}

func checkToken(token string) error {
	if !tokenPattern.MatchString(token) {
		return invalid("Token", "may hold only visible ASCII: remove any space or newline")
	}
	return nil
}

// Target returns the target that was connected to.
func (vm *VM) Target() string { return vm.channel.target }

// Close disconnects and ends this VM's watches and listeners, but stops no execution. Calls that are still waiting fail
// with [ErrAborted]. Attached executions keep running until the agent considers them abandoned. The Stdin of a detached
// command is delivered first, and Close returns an error if that fails.
//
// For a VM from [Launch], Close does the same as Dispose, since nothing else could stop that guest.
func (vm *VM) Close() error {
	if vm.launched != nil {
		return vm.launched.end(context.Background())
	}
	return vm.close(context.Background())
}

func (vm *VM) close(ctx context.Context) (err error) {
	vm.closing.Do(func() {
		err = vm.detachedInputs.deliver(ctx)
		vm.channel.subscriptions.endAll(context.WithoutCancel(ctx))
		reason := vm.channel.closedByCaller()
		for _, process := range vm.streamingNow() {
			process.close(reason)
		}
		vm.channel.close(reason)
	})
	return err
}

// Dispose stops the executions that this VM started and did not detach, including any children that they left. It
// closes this VM's unnamed sessions, lets the agent discard unread output, and disconnects. For a VM from [Launch], it
// then stops the guest and waits for that.
//
// It returns an error if some process may still be running. It does its work even if the context is already done, so it
// can be deferred. If the context ends during the call, Dispose stops waiting.
func (vm *VM) Dispose(ctx context.Context) error {
	if ctx.Err() != nil {
		ctx = context.WithoutCancel(ctx)
	}
	if vm.launched != nil {
		return vm.launched.end(ctx)
	}
	if vm.channel.life.Err() != nil {
		return nil
	}
	err := vm.stopAndFreeAll(ctx)
	return cmp.Or(err, vm.close(ctx))
}

func (vm *VM) stopAndFreeAll(ctx context.Context) error {
	stopped, err := vm.starts.stopAll(ctx)
	// A backend without "resume" stops executions when their connection is lost, so nothing is left to stop.
	if err != nil && (!errors.Is(err, ErrUnavailable) || vm.channel.has("resume")) {
		return err
	}
	vm.unnamedSessions.endAll(ctx)
	vm.awaitLastOutput(ctx)
	for _, each := range stopped {
		switch {
		case each.record.OwnerEpoch > 1:
			// Another client has taken ownership, and may still want to read the ending.
		case each.owner.OwnerKey == "":
			vm.channel.confirmations.add(each.record.ID, 0)
		default:
			vm.held.add(each.owner, each.record)
		}
	}
	vm.held.freeAll(ctx, vm.channel)
	vm.channel.confirmations.flush(ctx)
	return nil
}

func (vm *VM) awaitLastOutput(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lastOutputWait)
	defer cancel()
	for _, process := range vm.streamingNow() {
		process.awaitLastOutput(ctx)
	}
}

func (vm *VM) streamingNow() []*Process {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	return slices.Collect(maps.Keys(vm.streaming))
}

func (vm *VM) setStreaming(process *Process, streaming bool) {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	if streaming {
		vm.streaming[process] = true
	} else {
		delete(vm.streaming, process)
	}
}
