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
	// The most connections that one reverse tunnel relays at once. The limit that the guest reports is not trusted.
	maxReversed   = 1024
	fullQueueWait = 30 * time.Second
)

// ReverseOptions says where on the host a reverse tunnel leads.
type ReverseOptions struct {
	// HostNetwork is "tcp", which is the default, or "unix".
	HostNetwork string
	// HostAddress is the server's address, such as "localhost:3142", or the path of its socket. An address with no host
	// means 127.0.0.1. The guest cannot reach any other address through the tunnel.
	HostAddress string
	// User owns the guest's Unix socket, as in [ListenOptions].
	User string
	// OnError is called for each connection that could not be made or that broke, and the listener keeps running. It is
	// also called when the listener has been unreachable for longer than [Config.Reconnect], or is lost for good. It
	// must not wait for Close.
	OnError func(error)
}

// A Reverse is a listener in the guest that forwards each connection to a server on the host.
type Reverse struct {
	listener *Listener
	stop     context.CancelFunc
	over     chan struct{}
}

// Reverse listens in the guest as [VM.Listen] does, and forwards each connection to one address on the host. It runs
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
	// Accept first and dial second, so that a connection that is announced twice reaches the host's server only once.
	relayToHost := func(connection string) error {
		remote, err := listener.accept(connection)
		if remote == nil {
			return err
		}
		local, err := dialOnHost(ctx, hostNetwork, hostAddress)
		if err != nil {
			remote.reset()
			return err
		}
		return relay(ctx, local.(hostConn), remote)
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
				report(relayToHost(connection))
				return nil
			})
		}
		connections.Wait()
		<-closed
	}()
	return r, nil
}

// dialOnHost connects to the server. A Unix socket with a full backlog fails with EAGAIN, where TCP would wait, so that
// is retried.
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

// Addr returns the address in the guest. See [Listener.Addr].
func (r *Reverse) Addr() net.Addr { return r.listener.Addr() }

// Close stops listening, and ends its connections.
func (r *Reverse) Close() error {
	r.stop()
	<-r.over
	return nil
}
