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
	// OnError is told of each connection that could not be made, or broke. The listener goes on.
	OnError func(error)
}

// A Forward is a listener on the host whose connections are carried to a server in the guest.
type Forward struct {
	listener *net.TCPListener
	stop     context.CancelFunc
	working  sync.WaitGroup
}

// Forward listens on the host, and carries each connection to an address as DialContext takes it. It lasts until it
// is closed, the context is done or the VM is closed.
func (vm *VM) Forward(ctx context.Context, network, address string, options ForwardOptions) (*Forward, error) {
	to, err := vm.parseEndpoint(network, address)
	if err != nil {
		return nil, err
	}
	ch := vm.channel
	if !ch.has("tunnel") || ch.life.Err() != nil || ctx.Err() != nil {
		// The call's own refusal says why, and what to do.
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
					err = carry(ctx, local, remote)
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

// Addr is the address on the host.
func (f *Forward) Addr() net.Addr { return f.listener.Addr() }

// URL is such as "http://127.0.0.1:41234".
func (f *Forward) URL() string { return "http://" + f.Addr().String() }

// Close stops listening, and ends its connections.
func (f *Forward) Close() error {
	f.stop()
	f.listener.Close()
	f.working.Wait()
	return nil
}

// reporter returns a function that passes errors on, except those which come from the end of the context or the VM.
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

// resetOnHost ends a connection so that its peer cannot take what it got for the whole. Only TCP can say that.
func resetOnHost(local hostConn) {
	if tcp, ok := local.(*net.TCPConn); ok {
		tcp.SetLinger(0)
	}
	local.Close()
}

// carry copies both ways, and returns the tunnel's failure. The local peer's is its own affair.
func carry(ctx context.Context, local hostConn, remote *Conn) error {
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
