package guestwire

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"golang.org/x/sync/errgroup"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const maxForwarded = 2048

// ForwardOptions says where to listen on the host.
type ForwardOptions struct {
	// LocalAddress is a TCP address. Default: a free port on 127.0.0.1.
	LocalAddress string
	// OnError is called for each connection that could not be made or that broke. The listener keeps running.
	OnError func(error)
}

// A Forward is a listener on the host that forwards each connection to a server in the guest.
type Forward struct {
	listener *net.TCPListener
	stop     context.CancelFunc
	working  sync.WaitGroup
}

// Forward listens on the host, and forwards each connection to an address in the guest, given as for [VM.DialContext].
// It runs until it is closed, the context is done or the VM is closed.
func (vm *VM) Forward(ctx context.Context, network, address string, options ForwardOptions) (*Forward, error) {
	to, err := vm.parseEndpoint(network, address)
	if err != nil {
		return nil, err
	}
	ch := vm.channel
	if !ch.has("tunnel") || ch.life.Err() != nil || ctx.Err() != nil {
		// Forwarding cannot work. Make a call anyway, because its error explains why and what to do.
		if err := change(ctx, ch, ch.tunnel.WaitForPort, &pb.WaitForPortRequest{Port: to.Port, SocketPath: to.SocketPath, Address: to.Address}); err != nil {
			return nil, err
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(options.LocalAddress, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	f := &Forward{listener: listener.(*net.TCPListener)}
	ctx, f.stop = context.WithCancel(ctx)
	unwatch := context.AfterFunc(ch.life, f.stop)
	context.AfterFunc(ctx, func() {
		unwatch()
		listener.Close()
	})
	report := vm.reporter(ctx, options.OnError)
	f.working.Go(func() {
		var connections errgroup.Group
		connections.SetLimit(maxForwarded)
		defer connections.Wait()
		for ctx.Err() == nil {
			local, err := f.listener.AcceptTCP()
			if err != nil {
				report(err)
				sleep(ctx, pollPause)
				continue
			}
			connections.Go(func() error {
				remote, err := vm.dial(ctx, network, address)
				if err == nil {
					err = relay(ctx, local, remote)
				} else {
					resetOnHost(local)
				}
				report(err)
				return nil
			})
		}
	})
	return f, nil
}

// Addr returns the listener's address on the host.
func (f *Forward) Addr() net.Addr { return f.listener.Addr() }

// URL returns the listener's address as a URL, such as "http://127.0.0.1:41234".
func (f *Forward) URL() string { return "http://" + f.Addr().String() }

// Close stops listening, and ends its connections.
func (f *Forward) Close() error {
	f.stop()
	f.listener.Close()
	f.working.Wait()
	return nil
}

// reporter returns a function that passes errors to onError, until the context is done or the VM is closed.
func (vm *VM) reporter(ctx context.Context, onError func(error)) func(error) {
	return func(err error) {
		if err != nil && ctx.Err() == nil && vm.channel.life.Err() == nil && onError != nil {
			onError(err)
		}
	}
}

// A hostConn is a TCP or Unix connection on the host.
type hostConn interface {
	net.Conn
	CloseRead() error
	CloseWrite() error
}

// resetOnHost aborts a connection, so that its peer cannot mistake a broken stream for a complete one. Only TCP has a
// reset, so a Unix socket is just closed.
func resetOnHost(local hostConn) {
	if tcp, ok := local.(*net.TCPConn); ok {
		tcp.SetLinger(0)
	}
	local.Close()
}

// relay copies bytes in both directions. It returns an error if the tunnel fails, but not if the local peer does.
func relay(ctx context.Context, local hostConn, remote *Conn) error {
	defer local.Close()
	reset := func() {
		resetOnHost(local)
		remote.reset()
	}
	defer context.AfterFunc(ctx, reset)()

	var sending sync.WaitGroup
	sending.Go(func() {
		_, err := io.Copy(remote, local)
		if err == nil {
			remote.CloseWrite()
		} else if _, ofTunnel := errors.AsType[*Error](err); !ofTunnel {
			reset()
		}
	})
	defer sending.Wait()
	if _, err := io.Copy(local, remote); err != nil {
		reset()
		if broken, ofTunnel := errors.AsType[*Error](err); ofTunnel {
			return broken
		}
		return nil
	}
	local.CloseWrite()
	<-remote.over
	if broken := remote.broken.Load(); broken != nil {
		local.CloseRead()
		return broken
	}
	return nil
}
