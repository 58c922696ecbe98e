package guestwire

import (
	"context"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/bulk"
)

// tunnelLinger is how long the bytes written before Close may take to reach the server.
const tunnelLinger = 30 * time.Second

// A Conn is a [net.Conn] to a program in the guest. It is not resumed if the connection to the agent is lost: reads
// then fail with [ErrUnavailable], never with io.EOF.
type Conn struct {
	stream *stream[pb.DialRequest, pb.DialResponse]
	remote guestAddr
	// Each direction is a net.Pipe, which provides the deadlines. A goroutine serves the other end of each.
	reads, writes net.Conn
	// broken says why the tunnel ended early.
	broken atomic.Pointer[Error]
	// gotEOF is set once the server has half-closed the connection.
	gotEOF, closed atomic.Bool
	over           chan struct{}
}

func (vm *VM) dial(ctx context.Context, network, address string) (*Conn, error) {
	request, err := vm.parseEndpoint(network, address)
	if err != nil {
		return nil, err
	}
	return vm.openTunnel(ctx, request, guestAddr{network, address})
}

// openTunnel makes a Dial call. It retries only until the guest first answers, since no data is sent before then.
func (vm *VM) openTunnel(ctx context.Context, request *pb.DialRequest, remote guestAddr) (*Conn, error) {
	ch := vm.channel
	for retries := ch.newRetries(); ctx.Err() == nil; {
		a := retries.begin(context.WithoutCancel(ctx), ch.heartbeat(), 0)
		unwatch := context.AfterFunc(ctx, a.end)
		stream := openDuplex(a, ch.tunnel.Dial, request)
		first, err := stream.next()
		if unwatch() && first != nil {
			retries.answered()
			return newConn(stream, first, remote), nil
		}
		if a.end(); ctx.Err() != nil {
			break
		}
		if err == nil {
			err = brokenReply("its tunnel ended before it began")
		}
		if err := retries.after(ctx, err); err != nil {
			return nil, err
		}
	}
	return nil, aborted(ctx)
}

func newConn(stream *stream[pb.DialRequest, pb.DialResponse], first *pb.DialResponse, remote guestAddr) *Conn {
	c := &Conn{stream: stream, remote: remote, over: make(chan struct{})}
	var received, toSend net.Conn
	c.reads, received = net.Pipe()
	c.writes, toSend = net.Pipe()
	go c.send(toSend)
	go func() {
		if err := c.receive(received, first); err != nil {
			c.broken.CompareAndSwap(nil, typed(err))
		}
		stream.end()
		received.Close()
		toSend.Close()
		close(c.over)
	}()
	// When the VM is closed, the receiver may be blocked on the pipe, waiting for a Read. Unblock it.
	context.AfterFunc(stream.ctx, func() {
		if life := stream.channel.life; life.Err() != nil {
			c.broken.CompareAndSwap(nil, aborted(life))
			received.Close()
		}
	})
	return c
}

func (c *Conn) receive(into net.Conn, message *pb.DialResponse) (err error) {
	for ; message != nil; message, err = c.stream.next() {
		if len(message.Data) > 0 {
			if c.gotEOF.Load() {
				return brokenReply("it sent data after eof")
			}
			// As with TCP, data that arrives after Close resets the connection.
			if _, err := into.Write(message.Data); err != nil {
				return net.ErrClosed
			}
		}
		if message.Eof {
			c.gotEOF.Store(true)
			into.Close()
		}
	}
	if err == nil && !c.gotEOF.Load() {
		return brokenReply("its tunnel ended without eof")
	}
	return err
}

// send forwards what is written to the Conn. It leaves failures to receive, which first delivers the earlier data.
func (c *Conn) send(from net.Conn) {
	defer from.Close()
	if _, err := bulk.Copy(tunnelWriter{c.stream}, from); err == nil {
		c.stream.send(&pb.DialRequest{Eof: true})
	}
}

type tunnelWriter struct {
	stream *stream[pb.DialRequest, pb.DialResponse]
}

func (w tunnelWriter) Write(data []byte) (int, error) {
	if !w.stream.send(&pb.DialRequest{Data: data}) {
		return 0, net.ErrClosed
	}
	return len(data), nil
}

func (c *Conn) Read(into []byte) (int, error) {
	n, err := c.reads.Read(into)
	if err == io.EOF && c.gotEOF.Load() {
		return n, io.EOF
	}
	return n, c.explain(err)
}

func (c *Conn) Write(data []byte) (int, error) {
	n, err := c.writes.Write(data)
	return n, c.explain(err)
}

// ReadFrom implements [io.ReaderFrom], so that [io.Copy] sends larger pieces than its own buffer holds.
func (c *Conn) ReadFrom(source io.Reader) (int64, error) { return bulk.Copy(c, source) }

// WriteTo implements [io.WriterTo], so that [io.Copy] receives larger pieces than its own buffer holds.
func (c *Conn) WriteTo(writer io.Writer) (int64, error) { return bulk.Copy(writer, c) }

func (c *Conn) explain(err error) error {
	switch broken := c.broken.Load(); {
	case err == nil || os.IsTimeout(err):
		return err
	case c.closed.Load():
		return net.ErrClosed
	case broken != nil:
		return broken
	}
	return &Error{Code: ErrIOFailed, Message: "the tunnel takes no more bytes", Errno: "EPIPE"}
}

// CloseWrite half-closes the connection: the server reads what was written, and then the end of the stream.
func (c *Conn) CloseWrite() error { return c.writes.Close() }

// Close ends both directions. Bytes that were already written are still delivered to the server.
func (c *Conn) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	c.reads.Close()
	c.writes.Close()
	c.stream.channel.linger(func() {
		defer time.AfterFunc(tunnelLinger, c.stream.end).Stop()
		<-c.over
	})
	return nil
}

// reset aborts the connection, so that the server cannot mistake a broken stream for a complete one.
func (c *Conn) reset() {
	c.stream.end()
	c.closed.Store(true)
	c.reads.Close()
	<-c.over
}

// LocalAddr returns the VM's target as an address, since the host has no address of its own in the guest.
func (c *Conn) LocalAddr() net.Addr { return guestAddr{"guestwire", c.stream.channel.target} }

// RemoteAddr returns the address in the guest that was dialled or listened on.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(deadline time.Time) error {
	c.SetReadDeadline(deadline)
	return c.SetWriteDeadline(deadline)
}

// SetReadDeadline implements [net.Conn].
func (c *Conn) SetReadDeadline(deadline time.Time) error { return c.setDeadline(c.reads, deadline) }

// SetWriteDeadline implements [net.Conn].
func (c *Conn) SetWriteDeadline(deadline time.Time) error { return c.setDeadline(c.writes, deadline) }

func (c *Conn) setDeadline(direction net.Conn, deadline time.Time) error {
	if c.closed.Load() {
		return net.ErrClosed
	}
	// The pipe returns an error once its direction has ended. That is harmless, since nothing can block on it then.
	direction.SetDeadline(deadline)
	return nil
}

type guestAddr struct{ network, address string }

func (a guestAddr) Network() string { return a.network }
func (a guestAddr) String() string  { return a.address }
