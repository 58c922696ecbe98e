package guestwire_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"guestwire.example/guestwire"
)

func TestConnIsANetConn(t *testing.T) {
	vm, ctx := connect(t)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		near := must(vm.DialContext(ctx, "tcp", listener.Addr().String()))
		far := must(listener.Accept())
		return near, far, func() { near.Close(); far.Close() }, nil
	})
}

func TestHTTPByDialContextAndByForward(t *testing.T) {
	vm, ctx := connect(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { w.Write(must(io.ReadAll(r.Body))) }))
	defer server.Close()
	forward := must(vm.Forward(ctx, "tcp", server.Listener.Addr().String(), guestwire.ForwardOptions{}))
	data := randomBytes(1 << 20)
	for url, transport := range map[string]*http.Transport{server.URL: {DialContext: vm.DialContext}, forward.URL(): {}} {
		response := must((&http.Client{Transport: transport}).Post(url, "", bytes.NewReader(data)))
		equal(t, bytes.Equal(must(io.ReadAll(response.Body)), data), true)
	}
	// Closing the VM must close the forward's listener, and the idle connections that the HTTP transports have kept.
	check(vm.Close())
	until(func() bool {
		conn, err := net.Dial("tcp", forward.Addr().String())
		return err != nil || conn.Close() != nil
	})
}

func TestForwardCarriesAHalfCloseAndResetsOnACut(t *testing.T) {
	wire, failures := &wire{socket: shared.socket}, make(chan error, 1)
	vm := connectWith(t, guestwire.Config{Dial: wire.dial}, "wire")
	socket := serve(t, func(conn *net.UnixConn) {
		io.Copy(conn, conn)
		io.WriteString(conn, "over\n")
	})
	forward := must(vm.Forward(t.Context(), "unix", socket, guestwire.ForwardOptions{OnError: func(err error) { failures <- err }}))
	defer forward.Close()
	dial := func() *net.TCPConn {
		conn := must(net.DialTCP("tcp", nil, forward.Addr().(*net.TCPAddr)))
		t.Cleanup(func() { conn.Close() })
		must(io.WriteString(conn, "ping\n"))
		equal(t, readLine(conn), "ping\n")
		return conn
	}
	conn := dial()
	check(conn.CloseWrite())
	equal(t, string(must(io.ReadAll(conn))), "over\n")

	conn = dial()
	wire.cut(false)
	equal(t, errors.Is(errorOf(io.ReadAll(conn)), syscall.ECONNRESET), true)
	fails(t, <-failures, guestwire.ErrUnavailable)

	conn = dial()
	check(forward.Close())
	equal(t, errors.Is(errorOf(io.ReadAll(conn)), syscall.ECONNRESET), true)
}

func TestAConnOutlivesItsContextAndEndsWithItsVM(t *testing.T) {
	vm, _ := connect(t)
	ctx, cancel := context.WithCancel(t.Context())
	conn := must(vm.DialContext(ctx, "unix", serve(t, func(conn *net.UnixConn) { io.Copy(conn, conn) })))
	cancel()
	must(io.WriteString(conn, "ab"))
	must(conn.Read(make([]byte, 1)))
	check(vm.Close())
	fails(t, errorOf(io.ReadAll(conn)), guestwire.ErrAborted)
	check(conn.Close())
	equal(t, errorOf(conn.Read(make([]byte, 1))), net.ErrClosed)
}

func TestAServerOnAnotherAddressOfTheGuest(t *testing.T) {
	vm, ctx := connect(t)
	listener := must(net.Listen("tcp", "127.0.1.1:0"))
	defer listener.Close()
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "hello") }))
	address := listener.Addr().String()
	check(vm.WaitForPort(ctx, "tcp", address))
	forward := must(vm.Forward(ctx, "tcp", address, guestwire.ForwardOptions{}))
	for url, transport := range map[string]*http.Transport{"http://" + address: {DialContext: vm.DialContext}, forward.URL(): {}} {
		equal(t, string(must(io.ReadAll(must((&http.Client{Transport: transport}).Get(url)).Body))), "hello")
	}
}

func TestWhatIsNoAddressOfTheGuest(t *testing.T) {
	vm, ctx := connect(t)
	for _, address := range []string{"example.invalid:80", "80", ":0", ":65536", ":http"} {
		fails(t, errorOf(vm.DialContext(ctx, "tcp", address)), guestwire.ErrInvalidArgument, "localhost:PORT")
	}
	fails(t, errorOf(vm.DialContext(ctx, "udp", ":53")), guestwire.ErrInvalidArgument)
	missing := t.TempDir() + "/s"
	fails(t, errorOf(vm.DialContext(ctx, "unix", missing)), guestwire.ErrNotFound, os.ErrNotExist)
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	fails(t, vm.WaitForPort(ctx, "unix", missing), guestwire.ErrTimedOut, context.DeadlineExceeded)
}
