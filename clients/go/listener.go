package guestwire

// A listener in the guest is one long Listen call, which is repeated under the same id after a lost connection. The
// guest announces each new connection on that call by an id, and keeps the connection waiting. The client then accepts
// it with a Dial call that names the id, and that call carries the bytes.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	// How many announced connections are queued on the host. Further connections wait in the guest.
	listenBacklog        = 128
	maxConnectionIDBytes = 256
	// The pause before listening again after the retries of a Listen call have run out.
	relistenPause = 500 * time.Millisecond
)

// ListenOptions says how to listen in the guest.
type ListenOptions struct {
	// User owns a Unix socket's file. Only that user and root can connect. Default: the user that commands run as.
	User string
	// OnAway is called when the listener has been unreachable for longer than [Config.Reconnect]. Retries continue.
	OnAway func(error)
}

// A Listener is a [net.Listener] inside the guest, through which a program there can reach a server in this process.
// After a lost connection to the agent it listens again, and programs that connect in the meantime wait.
type Listener struct {
	vm        *VM
	id        string
	addr      net.Addr
	life      context.Context
	end       context.CancelCauseFunc
	announced chan string
	following sync.WaitGroup
	// away is true from the call of OnAway until the listener is back.
	away bool
}

// Listen listens in the guest. With the network "tcp", the address is a loopback port such as ":8080", or ":0" for any
// free port. With "unix", it is the path of a socket. The context applies only until the guest is listening.
func (vm *VM) Listen(ctx context.Context, network, address string, options ListenOptions) (*Listener, error) {
	request, err := listenRequest(network, address)
	if err != nil {
		return nil, err
	}
	if err := vm.channel.need("tunnel.reverse"); err != nil {
		return nil, err
	}
	request.Id, request.User = newID(), options.User
	l := &Listener{vm: vm, id: request.Id, announced: make(chan string, listenBacklog)}
	l.life, l.end = context.WithCancelCause(context.Background())
	listening := make(chan struct{})
	l.following.Go(func() { l.end(clientCause{l.keepListening(request, listening, options.OnAway)}) })
	select {
	case <-listening:
		vm.channel.subscriptions.add(l, l.close)
		return l, nil
	case <-l.life.Done():
		// The guest may have begun to listen before the answer was lost.
		vm.channel.linger(func() { l.Close() })
		return nil, aborted(l.life)
	case <-ctx.Done():
		vm.channel.linger(func() { l.Close() })
		return nil, aborted(ctx)
	}
}

func listenRequest(network, address string) (*pb.ListenRequest, error) {
	switch network {
	case "unix":
		if address == "" {
			return nil, invalid("address", "is empty: give the path of a socket")
		}
		return &pb.ListenRequest{Where: &pb.ListenRequest_SocketPath{SocketPath: address}}, nil
	case "tcp", "tcp4", "tcp6":
		host, digits, _ := net.SplitHostPort(address)
		port, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || (host != "" && host != "localhost" && host != "127.0.0.1" && host != "::1") {
			return nil, invalid("address", "is %q: give localhost:PORT, since the guest listens only on its loopback", address)
		}
		return &pb.ListenRequest{Where: &pb.ListenRequest_Port{Port: uint32(port)}}, nil
	}
	return nil, invalid("network", `is %q: give "tcp" or "unix"`, network)
}

// keepListening repeats the Listen call, and returns the error that ends the listener for good. It keeps trying beyond
// Reconnect, since a guest may be paused for longer than that and its programs need the listener afterwards.
func (l *Listener) keepListening(request *pb.ListenRequest, listening chan<- struct{}, onAway func(error)) error {
	ch := l.vm.channel
	for retries := ch.newRetries(); ; {
		failure := retries.after(l.life, l.follow(request, retries, listening))
		if failure == nil {
			continue
		}
		err := typed(failure)
		// Only this client knows the id. So if another call displaced this one, it was our own earlier call, arriving
		// late.
		replaced := err.Code == ErrAborted && err.origin == fromBackend
		mayReturn := err.Code == ErrUnavailable && err.origin != fromDeadEnd && ch.reconnect > 0 && ch.has("resume")
		if l.addr == nil || !(replaced || mayReturn || err.Code == ErrQuotaExceeded) {
			return err
		}
		if !replaced && !l.away && onAway != nil {
			l.away = true
			// Call it on another goroutine, so that it may close the listener.
			go onAway(err)
		}
		if err := sleep(l.life, relistenPause); err != nil {
			return err
		}
		retries = ch.newRetries()
	}
}

// follow makes one Listen call, and queues the connections that it announces. The very first answer fixes the
// listener's address, which later calls then ask for.
func (l *Listener) follow(request *pb.ListenRequest, retries *retries, listening chan<- struct{}) error {
	ch := l.vm.channel
	a := retries.begin(l.life, ch.heartbeat(), 0)
	defer a.end()
	for messages := openStream(a, ch.tunnel.Listen, proto.CloneOf(request)); ; {
		message, err := messages.next()
		switch {
		case err != nil:
			return err
		case message == nil:
			return newError(ErrUnavailable, "the listener's call ended")
		case len(message.Connection) > maxConnectionIDBytes:
			return brokenReply("a connection's id is too long")
		}
		retries.answered()
		if l.away = false; l.addr == nil {
			if l.addr, err = pinAddress(request, message); err != nil {
				return err
			}
			close(listening)
		}
		if message.Connection == "" {
			continue
		}
		select {
		case l.announced <- message.Connection:
		case <-a.ctx.Done():
			return a.explain(a.ctx.Err())
		}
	}
}

func pinAddress(request *pb.ListenRequest, first *pb.ListenResponse) (net.Addr, error) {
	switch isUnix := request.GetSocketPath() != ""; {
	case isUnix && strings.HasPrefix(first.SocketPath, "/"):
		request.Where = &pb.ListenRequest_SocketPath{SocketPath: first.SocketPath}
		return &net.UnixAddr{Net: "unix", Name: first.SocketPath}, nil
	case !isUnix && first.Port > 0 && first.Port <= 65535 && first.Port == cmp.Or(request.GetPort(), first.Port):
		request.Where = &pb.ListenRequest_Port{Port: first.Port}
		return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(first.Port)}, nil
	}
	return nil, brokenReply("it does not listen where it was asked to")
}

// Accept waits for the next connection, which is a [*Conn]. After Close it returns [net.ErrClosed]. If the listener is
// lost for good, it returns the cause.
func (l *Listener) Accept() (net.Conn, error) {
	for failures := 0; ; {
		connection, err := l.nextAnnounced()
		if err != nil {
			return nil, err
		}
		conn, err := l.accept(connection)
		if conn != nil {
			return conn, nil
		}
		// Skip this connection, because its failure must not end the server's accept loop.
		if err != nil {
			failures++
			sleep(l.life, backoff(failures))
		}
	}
}

func (l *Listener) nextAnnounced() (string, error) {
	select {
	case connection := <-l.announced:
		if l.life.Err() == nil {
			return connection, nil
		}
	case <-l.life.Done():
	}
	if cause := context.Cause(l.life); errors.Is(cause, net.ErrClosed) {
		return "", fmt.Errorf("accept on %v in the guest: %w", l.addr, cause)
	}
	return "", aborted(l.life)
}

// accept accepts an announced connection. It returns nil and no error if the connection is gone or was already
// accepted.
func (l *Listener) accept(connection string) (*Conn, error) {
	for refusals := 1; ; refusals++ {
		conn, err := l.vm.openTunnel(l.life, &pb.DialRequest{Accept: connection}, guestAddr{l.addr.Network(), l.addr.String()})
		switch {
		case errors.Is(err, ErrNotFound), err != nil && l.life.Err() != nil:
			return nil, nil
		case !errors.Is(err, ErrQuotaExceeded):
			return conn, err
		}
		// The guest is at its limit of tunnels. It keeps the connection waiting, so try again.
		sleep(l.life, backoff(refusals+1))
	}
}

// Addr returns the address in the guest: a [*net.TCPAddr] with the actual port, or a [*net.UnixAddr].
func (l *Listener) Addr() net.Addr { return l.addr }

// Close stops listening, and removes the socket's file. Connections that were already accepted stay open.
func (l *Listener) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), farewellWait)
	defer cancel()
	// Ignore a failure. If the guest cannot be reached, the listener expires there by itself.
	l.close(ctx)
	return nil
}

func (l *Listener) close(ctx context.Context) error {
	ch := l.vm.channel
	l.end(net.ErrClosed)
	l.following.Wait()
	ch.subscriptions.remove(l)
	return change(ctx, ch, ch.tunnel.CloseListener, &pb.CloseListenerRequest{Id: l.id})
}
