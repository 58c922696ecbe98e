package guestwire

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	// The first revision of the protocol that can name an address.
	addressRevision = 2
)

// DialContext connects to a server in the guest. Its signature fits [net/http.Transport] and the like.
//
// With the network "tcp", the address is on the guest's loopback, such as "localhost:8080" or ":8080", or on another of
// its own IP addresses, such as "127.0.1.1:8080". With "unix", it is the path of a socket. The context applies only
// until the connection is made. The connection is a [*Conn].
func (vm *VM) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := vm.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// WaitForPort returns once a server in the guest accepts a connection. At the context's deadline it fails with
// [ErrTimedOut].
func (vm *VM) WaitForPort(ctx context.Context, network, address string) error {
	to, err := vm.parseEndpoint(network, address)
	if err != nil {
		return err
	}
	ch := vm.channel
	for listening := false; !listening && err == nil; {
		hold := longestHold
		if deadline, ok := ctx.Deadline(); ok {
			hold = max(min(hold, time.Until(deadline)), 0)
		}
		var response *pb.WaitForPortResponse
		request := &pb.WaitForPortRequest{Port: to.Port, SocketPath: to.SocketPath, Address: to.Address, WaitMs: ceilMs(hold)}
		response, err = call(ctx, ch, ch.tunnel.WaitForPort, request, callOptions{hold: hold})
		if listening = response.GetListening(); !listening && err == nil {
			err = sleep(ctx, emptyPollPause)
		}
	}
	if err != nil && typed(err).Code == ErrAborted && ctx.Err() == context.DeadlineExceeded {
		return &Error{Code: ErrTimedOut, Message: "nothing listened on " + address + " of the guest by the deadline", Err: ctx.Err()}
	}
	return err
}

func (vm *VM) parseEndpoint(network, address string) (*pb.DialRequest, error) {
	switch network {
	case "unix":
		if address == "" {
			return nil, invalid("address", "is empty: give the path of a socket")
		}
		return &pb.DialRequest{SocketPath: address}, nil
	case "tcp", "tcp4", "tcp6":
		host, digits, _ := net.SplitHostPort(address)
		port, err := strconv.ParseUint(digits, 10, 16)
		onLoopback := host == "" || host == "localhost" || host == "127.0.0.1"
		if _, notIP := netip.ParseAddr(host); err != nil || port == 0 || (!onLoopback && notIP != nil) {
			return nil, invalid("address", "is %q: give localhost:PORT, or one of the guest's own IP addresses and a port", address)
		}
		canName := vm.channel.info.Load().GetProtocolRevision() >= addressRevision
		switch {
		case onLoopback, host == "::1" && !canName:
			return &pb.DialRequest{Port: uint32(port)}, nil
		case canName:
			return &pb.DialRequest{Address: &pb.GuestAddress{Host: host, Port: uint32(port)}}, nil
		}
		return nil, &Error{Code: ErrUnsupported, Message: "this agent can reach only 127.0.0.1 and ::1: give localhost:PORT, or upgrade it"}
	}
	return nil, invalid("network", `is %q: give "tcp" or "unix"`, network)
}
