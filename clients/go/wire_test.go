package guestwire_test

// The other tests reach the agent in frames. These do each kind of call in HTTP/2 as well, and the conformance suite adds
// faults to both.

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"guestwire.example/guestwire"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// unknownOffer has a setting that no agent knows, so it is answered as by an agent that has no frames.
var unknownOffer = strings.Replace(offer, "\xf6\x77", "\xf6\x78", 1)

// A protocol is what the agent is to answer the offer in.
type protocol struct {
	offer string
	// firstFrame is the type of the agent's first frame.
	firstFrame pb.FrameType
}

func inBothProtocols(t *testing.T, test func(*testing.T, protocol)) {
	for name, each := range map[string]protocol{"frames": {offer, 1}, "HTTP2": {unknownOffer, 4}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, each)
		})
	}
}

// over makes a wire's connections speak the protocol.
func (p protocol) over(t *testing.T, w *wire) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := w.dial(ctx)
		if err != nil {
			return nil, err
		}
		return &steeredConn{Conn: conn, t: t, protocol: p}, nil
	}
}

// privateAgent is a target whose command adds a line to dir/runs, and then is an agent that speaks the protocol.
func (p protocol) privateAgent(dir string) string {
	return fmt.Sprintf("command:cd '%s'; echo >>runs; mkfifo in; exec 3<&0; { dd bs=%d count=1 status=none >/dev/null; cat '%s' -; } <&3 >in & "+
		"exec node -- '%s' --listen stdio: --workspace . <in 3<&-", dir, len(offer), writeFile(dir+"/offer", p.offer), agentFile)
}

type steeredConn struct {
	net.Conn
	t        *testing.T
	protocol protocol
	answered atomic.Bool
}

func (c *steeredConn) Write(data []byte) (int, error) {
	if string(data) == offer {
		data = []byte(c.protocol.offer)
	}
	return c.Conn.Write(data)
}

func (c *steeredConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if n > 3 && !c.answered.Swap(true) {
		equal(c.t, pb.FrameType(data[3]), c.protocol.firstFrame)
	}
	return n, err
}

func TestEveryKindOfCallCarriesMoreThanItsCreditOnOneConnection(t *testing.T) {
	t.Parallel()
	inBothProtocols(t, func(t *testing.T, protocol protocol) {
		wire, ctx, data, dir := &wire{socket: shared.socket}, t.Context(), randomBytes(9<<20), t.TempDir()
		vm := connectWith(t, guestwire.Config{Dial: protocol.over(t, wire)}, "wire")

		unary := vm.Command(ctx, "cat")
		unary.Stdin, unary.MaxOutputBytes = bytes.NewReader(data), int64(len(data))
		equal(t, bytes.Equal(must(unary.Capture()).Stdout, data), true)

		var out bytes.Buffer
		duplex := vm.Command(ctx, "cat")
		duplex.Stdin, duplex.Stdout = bytes.NewReader(data), &out
		check(duplex.Run())
		equal(t, bytes.Equal(out.Bytes(), data), true)

		check(vm.Files.WriteFile(ctx, dir+"/file", data, 0o600))
		equal(t, bytes.Equal(must(vm.Files.ReadFile(ctx, dir+"/file")), data), true)
		fails(t, errorOf(vm.Files.Stat(ctx, dir+"/none")), guestwire.ErrNotFound, os.ErrNotExist)

		tunnel := must(vm.DialContext(ctx, "unix", serve(t, func(conn *net.UnixConn) { io.Copy(conn, conn) })))
		defer tunnel.Close()
		go func() {
			must(tunnel.Write(data))
			tunnel.(*guestwire.Conn).CloseWrite()
		}()
		equal(t, bytes.Equal(must(io.ReadAll(tunnel)), data), true)
		equal(t, len(wire.conns), 1)
	})
}

// A Node server ends an HTTP/2 connection at its thousandth reset, and a private agent has no second one.
func TestAPrivateAgentOutlastsManyStreamsAndIsNotRunAgain(t *testing.T) {
	t.Parallel()
	inBothProtocols(t, func(t *testing.T, protocol protocol) {
		dir, ctx := t.TempDir(), t.Context()
		vm := connectWith(t, guestwire.Config{}, protocol.privateAgent(dir))
		cmd := vm.Command(ctx, "true")
		cmd.OwnerKey = "key"
		check(cmd.Run())
		for range 1500 {
			must(must(vm.Attach(ctx, cmd.Process.ID, guestwire.AttachOptions{OwnerKey: "key"})).WaitForExit(ctx))
		}
		sh(ctx, vm, "kill -9 $PPID").Run()
		fails(t, vm.Command(ctx, "true").Run(), guestwire.ErrUnavailable, "private agent is gone", "killed")
		equal(t, string(must(os.ReadFile(dir+"/runs"))), "\n")
	})
}

func TestManyResetsLeaveOtherCallsUnharmed(t *testing.T) {
	t.Parallel()
	inBothProtocols(t, func(t *testing.T, protocol protocol) {
		wire, ctx := &wire{socket: shared.socket}, t.Context()
		vm := connectWith(t, guestwire.Config{Dial: protocol.over(t, wire), Reconnect: guestwire.NoWait}, "wire")
		cmd := vm.Command(ctx, "cat")
		stdin := must(cmd.StdinPipe())
		check(cmd.Start())
		must(io.WriteString(stdin, "x"))
		for range 1300 {
			observer := must(vm.Attach(ctx, cmd.Process.ID, guestwire.AttachOptions{ReadOnly: true}))
			must(observer.Next(ctx))
			check(observer.Detach(ctx))
		}
		check(stdin.Close())
		check(cmd.Wait())
	})
}
