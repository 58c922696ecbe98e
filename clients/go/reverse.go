package guestwire

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// The host's own bound on the connections of one tunnel, whatever the guest allows.
	maxReversed   = 1024
	fullQueueWait = 30 * time.Second
)

// ReverseOptions says where on the host a reverse tunnel leads.
type ReverseOptions struct {
	// HostNetwork is "tcp", which is the default, or "unix".
	HostNetwork string
	// HostAddress is such as "localhost:3142" or ":3142", which is on 127.0.0.1; or it is a socket's path. It is the only
	// place that the guest can reach.
	HostAddress string
	// User is as in [ListenOptions].
	User string
	// OnError is told of each connection that could not be made, or broke, and the listener goes on. It is also told
	// when the listener has been gone for longer than [Config.Reconnect], or is lost for good. It must not wait for Close.
	OnError func(error)
}

// A Reverse is a listener in the guest whose connections are carried to a server on the host.
type Reverse struct {
	listener *Listener
	stop     context.CancelFunc
	over     chan struct{}
}

// Reverse listens in the guest as [VM.Listen] does, and carries each connection to one address on the host. It lasts
// until it is closed, the context is done or the VM is closed.
func (vm *VM) Reverse(ctx context.Context, network, address string, options ReverseOptions) (*Reverse, error) {
	hostNetwork, hostAddress, err := options.hostEndpoint()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	report := vm.reporter(ctx, options.OnError)
	listener, err := vm.Listen(ctx, network, address, ListenOptions{User: options.User, OnAway: report})
	if err != nil {
		stop()
		return nil, err
	}
	r := &Reverse{listener: listener, stop: stop, over: make(chan struct{})}
	// The connection is taken first, so that one which is announced twice makes no second one on the host.
	carryToHost := func(connection string) error {
		remote, err := listener.take(connection)
		if remote == nil {
			return err
		}
		local, err := dialOnHost(ctx, hostNetwork, hostAddress)
		if err != nil {
			remote.reset()
			return err
		}
		return carry(ctx, local.(hostConn), remote)
	}
	closed := make(chan struct{})
	context.AfterFunc(listener.life, func() {
		if err := context.Cause(listener.life); !errors.Is(err, net.ErrClosed) {
			report(aborted(listener.life))
		}
		stop()
	})
	context.AfterFunc(ctx, func() {
		listener.Close()
		close(closed)
	})
	go func() {
		defer close(r.over)
		var connections errgroup.Group
		connections.SetLimit(maxReversed)
		for {
			connection, err := listener.nextAnnounced()
			if err != nil {
				break
			}
			connections.Go(func() error {
				report(carryToHost(connection))
				return nil
			})
		}
		connections.Wait()
		<-closed
	}()
	return r, nil
}

// dialOnHost waits for a Unix socket whose queue is full, as the kernel does by itself for TCP.
func dialOnHost(ctx context.Context, network, address string) (net.Conn, error) {
	for begun, refusals := time.Now(), 1; ; refusals++ {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if !errors.Is(err, syscall.EAGAIN) || time.Since(begun) > fullQueueWait || sleep(ctx, backoff(refusals+1)) != nil {
			return conn, err
		}
	}
}

func (o ReverseOptions) hostEndpoint() (network, address string, err error) {
	switch network = cmp.Or(o.HostNetwork, "tcp"); {
	case network == "unix" && o.HostAddress != "":
		return network, o.HostAddress, nil
	case network != "unix" && !strings.HasPrefix(network, "tcp"):
		return "", "", invalid("HostNetwork", `is %q: give "tcp" or "unix"`, network)
	}
	host, digits, _ := net.SplitHostPort(o.HostAddress)
	if port, err := strconv.ParseUint(digits, 10, 16); err != nil || port == 0 {
		return "", "", invalid("HostAddress", `is %q: give HOST:PORT, or a socket's path with the HostNetwork "unix"`, o.HostAddress)
	}
	return network, net.JoinHostPort(cmp.Or(host, "127.0.0.1"), digits), nil
}

// Addr is the address in the guest. See [Listener.Addr].
func (r *Reverse) Addr() net.Addr { return r.listener.Addr() }

// Close stops listening, and ends its connections.
func (r *Reverse) Close() error {
	r.stop()
	<-r.over
	return nil
}
