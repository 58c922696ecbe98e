package guestwire_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"guestwire.example/guestwire"
)

// greet connects to a listener as a program in the guest would, and returns all that it reads. It can dial directly,
// because the test's agent runs on this machine.
func greet(at net.Addr) (string, error) {
	conn := must(net.Dial(at.Network(), at.String()))
	defer conn.Close()
	heard, err := io.ReadAll(conn)
	return string(heard), err
}

func TestAListenerOutlastsAnAbsenceAndARestart(t *testing.T) {
	agent := ownAgent(t)
	link := &wire{socket: agent.socket}
	vm := connectWith(t, guestwire.Config{Dial: link.dial, Reconnect: 50 * time.Millisecond}, agent.target)
	away := make(chan error, 8)
	listener := must(vm.Listen(t.Context(), "unix", agent.dir+"/s", guestwire.ListenOptions{OnAway: func(err error) { away <- err }}))
	ended := make(chan error)
	go func() {
		conn, err := listener.Accept()
		for ; err == nil; conn, err = listener.Accept() {
			io.WriteString(conn, "hello")
			conn.Close()
		}
		ended <- err
	}()
	equal(t, must(greet(listener.Addr())), "hello")

	link.cut(true)
	fails(t, <-away, guestwire.ErrUnavailable)
	link.cut(false)
	equal(t, must(greet(listener.Addr())), "hello")

	agent.end(syscall.SIGTERM)
	agent.start()
	until(func() bool { return errorOf(os.Stat(agent.dir+"/s")) == nil })
	equal(t, must(greet(listener.Addr())), "hello")

	check(listener.Close())
	equal(t, errors.Is(<-ended, net.ErrClosed), true)
	equal(t, os.IsNotExist(errorOf(os.Stat(agent.dir+"/s"))), true)
}

func TestAReverseTunnelReportsARefusalAndEndsWithItsContext(t *testing.T) {
	vm, _ := connect(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	dir, failures := t.TempDir(), make(chan error, 1)
	options := guestwire.ReverseOptions{HostNetwork: "unix", HostAddress: dir + "/host", OnError: func(err error) { failures <- err }}
	reverse := must(vm.Reverse(ctx, "tcp", ":0", options))
	_, err := greet(reverse.Addr())
	equal(t, []bool{errors.Is(err, syscall.ECONNRESET), errors.Is(<-failures, os.ErrNotExist)}, []bool{true, true})

	must(vm.Reverse(ctx, "unix", dir+"/guest", options))
	cancel()
	until(func() bool { return os.IsNotExist(errorOf(os.Stat(dir + "/guest"))) })

	fails(t, errorOf(vm.Reverse(t.Context(), "tcp", "0.0.0.0:80", options)), guestwire.ErrInvalidArgument, "loopback")
	fails(t, errorOf(vm.Reverse(t.Context(), "tcp", ":0", guestwire.ReverseOptions{})), guestwire.ErrInvalidArgument, "HostAddress")
}
