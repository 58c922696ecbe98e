package guestwire_test

// The other tests talk to the agent in guestwire's frames. These make each kind of call over HTTP/2 as well. The
// conformance suite tests both protocols under faults.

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

// The offer is the first bytes that a client sends: an HTTP/2 preface, with a setting that asks for frames.
// unknownOffer has another setting in its place, so the agent answers in plain HTTP/2, as one without frames would.
var unknownOffer = strings.Replace(offer, "\xf6\x77", "\xf6\x78", 1)

// A protocol makes the agent speak either frames or HTTP/2, by the offer that the agent is sent.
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

// over returns a dial function for w. Its connections replace the client's offer with this protocol's.
func (p protocol) over(t *testing.T, w *wire) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := w.dial(ctx)
		if err != nil {
			return nil, err
		}
		return &steeredConn{Conn: conn, t: t, protocol: p}, nil
	}
}

// privateAgent returns a "command:" target that runs an agent on its stdin and stdout, and replaces the client's offer
// with this protocol's. Each run adds a line to dir/runs, so that a test can count them.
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

// A Node server closes an HTTP/2 connection after a burst of 1,000 stream resets. The client must stay below that,
// because a private agent (one that a "command:" target starts) has only one connection.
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
