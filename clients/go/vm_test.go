package guestwire_test

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"guestwire.example/guestwire"
)

func h2c() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

// serve runs server for each connection to a new Unix socket, and returns the socket's path.
func serve(t *testing.T, server func(*net.UnixConn)) string {
	dir := must(os.MkdirTemp("", "guestwire-test-"))
	listener := must(net.Listen("unix", dir+"/s"))
	t.Cleanup(func() {
		listener.Close()
		os.RemoveAll(dir)
	})
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				server(conn.(*net.UnixConn))
			}()
		}
	}()
	return dir + "/s"
}

func echoes(t *testing.T, vm *guestwire.VM) {
	t.Helper()
	var out strings.Builder
	cmd := vm.Command(t.Context(), "cat")
	cmd.Stdin, cmd.Stdout = strings.NewReader("hello"), &out
	check(cmd.Run())
	equal(t, out.String(), "hello")
}

func TestHybridVsockWaitsForTheGuestsPort(t *testing.T) {
	booting := make(chan bool, 2)
	booting <- true
	booting <- true
	close(booting)
	vmm := serve(t, func(conn *net.UnixConn) {
		if readLine(conn) != "CONNECT 52\n" || <-booting {
			return
		}
		guest := must(net.Dial("unix", shared.socket))
		defer guest.Close()
		go io.Copy(conn, io.MultiReader(strings.NewReader("OK 1073741824\n"), guest))
		io.Copy(guest, conn)
	})
	echoes(t, connectWith(t, guestwire.Config{}, "hvsock:"+vmm+":52"))
	once := guestwire.Config{Wait: guestwire.NoWait}
	fails(t, errorOf(once.Connect(t.Context(), "hvsock:"+vmm)), guestwire.ErrUnavailable, "vsock port 4747")
}

var quiet = log.New(io.Discard, "", 0)

func proxyToSharedAgent(t *testing.T) http.Handler {
	wire := &wire{socket: shared.socket}
	t.Cleanup(func() { wire.cut(true) })
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return wire.dial(ctx) }
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "agent" },
		Transport: &http.Transport{Protocols: h2c(), DialContext: dial}, FlushInterval: -1, ErrorLog: quiet,
	}
}

func TestHTTPSThroughAProxyWithAPath(t *testing.T) {
	proxy := httptest.NewUnstartedServer(http.StripPrefix("/vm1", proxyToSharedAgent(t)))
	proxy.EnableHTTP2, proxy.Config.ErrorLog = true, quiet
	proxy.StartTLS()
	defer proxy.Close()
	config := guestwire.Config{Wait: guestwire.Forever, RootCAs: x509.NewCertPool()}
	fails(t, errorOf(config.Connect(t.Context(), proxy.URL)), guestwire.ErrUnavailable, "not trusted")
	config.RootCAs.AddCert(proxy.Certificate())
	fails(t, errorOf(config.Connect(t.Context(), proxy.URL)), guestwire.ErrUnsupported, "HTTP 404")
	vm := must(config.Connect(t.Context(), proxy.URL+"/vm1/"))
	defer vm.Close()
	echoes(t, vm)
}

func TestATokenOnTCPIsReplacedByRestored(t *testing.T) {
	ctx, tokenFile := t.Context(), writeFile(t.TempDir()+"/token", "old\n")
	agent := ownAgent(t, "--listen", "tcp:127.0.0.1:0", "--token-file", tokenFile)
	target := strings.Replace(agent.addresses[1], "tcp:", "http://", 1)
	vm := connectWith(t, guestwire.Config{Token: "old"}, target)
	before := vm.Info().InstanceId
	info := must(vm.Restored(ctx, guestwire.RestoredOptions{Token: "new", Defaults: &guestwire.DefaultsChange{Env: []string{"CLONE=7"}}}))
	equal(t, info.InstanceId == before, false)
	equal(t, string(must(vm.Command(ctx, "printenv", "CLONE").Output())), "7\n")
	fails(t, errorOf(guestwire.Config{Token: "old"}.Connect(ctx, target)), guestwire.ErrUnauthenticated)
	fails(t, errorOf(guestwire.Config{Token: "new\n"}.Connect(ctx, target)), guestwire.ErrInvalidArgument)

	must(vm.SetDefaults(ctx, guestwire.DefaultsChange{UnsetEnv: []string{"CLONE"}, ExpiresIn: time.Hour}))
	equal(t, []any{len(vm.Info().Defaults.EnvNames), vm.Info().Defaults.ExpiresAt != nil}, []any{0, true})
	equal(t, must(vm.SetDefaults(ctx, guestwire.DefaultsChange{ExpiresIn: guestwire.Forever})).ExpiresAt, nil)
}

func TestAPrivateAgentStopsEverythingAtTheClose(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("GUESTWIRE_LOCAL_AGENT", agentFile)
	t.Setenv("GUESTWIRE_AGENT_DISABLE", "exec")
	vm := must(guestwire.Connect(t.Context(), "local:"))
	check(sh(t.Context(), vm, tree, "pid").Start())
	pid := written("pid")
	check(vm.Close())
	equal(t, isRunning(pid), false)
}

func TestConnectSaysWhatIsWrong(t *testing.T) {
	ctx, once, patient := t.Context(), guestwire.Config{Wait: guestwire.NoWait}, guestwire.Config{Wait: guestwire.Forever}
	web := serve(t, func(conn *net.UnixConn) {
		io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		io.Copy(io.Discard, conn)
	})
	fails(t, errorOf(once.Connect(ctx, "unix:"+web)), guestwire.ErrUnavailable, "does not speak HTTP/2")
	fails(t, errorOf(once.Connect(ctx, "hvsock:"+web)), guestwire.ErrUnavailable, "the VMM answered")
	fails(t, errorOf(once.Connect(ctx, "unix:"+web+"x")), guestwire.ErrUnavailable, "no such socket")
	fails(t, errorOf(once.Connect(ctx, "command:echo sorry >&2; exit 3")), guestwire.ErrUnavailable, "exit status 3: sorry")
	fails(t, errorOf(patient.Connect(ctx, "command:no-such-program")), guestwire.ErrUnavailable, "not found")
	fails(t, errorOf(patient.Connect(ctx, "unix:/"+strings.Repeat("x", 200))), guestwire.ErrUnavailable, "shorter")
	fails(t, errorOf(patient.Connect(ctx, "")), guestwire.ErrInvalidArgument, "no target")

	mute := serve(t, func(conn *net.UnixConn) { io.Copy(io.Discard, conn) })
	once.Silence = 50 * time.Millisecond
	fails(t, errorOf(once.Connect(ctx, "unix:"+mute)), guestwire.ErrUnavailable, "did not answer")
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	fails(t, errorOf(patient.Connect(ctx, "unix:"+mute)), guestwire.ErrAborted, context.DeadlineExceeded)
}

func TestOnConnectionTellsOfALossAndItsEnd(t *testing.T) {
	wire, news := &wire{socket: shared.socket}, make(chan error, 2)
	vm := connectWith(t, guestwire.Config{Dial: wire.dial, OnConnection: func(err error) { news <- err }}, "wire")
	cmd := vm.Command(t.Context(), "cat")
	stdin := must(cmd.StdinPipe())
	process := must(cmd.Spawn())
	wire.cut(true)
	fails(t, <-news, guestwire.ErrUnavailable)
	must(io.WriteString(stdin, "meanwhile\n"))
	wire.cut(false)
	equal(t, <-news, nil)
	equal(t, readLine(process.Stdout()), "meanwhile\n")
}

func TestWaitDelayBoundsAStopThatCannotBeMade(t *testing.T) {
	wire := &wire{socket: shared.socket}
	vm := connectWith(t, guestwire.Config{Dial: wire.dial, Reconnect: guestwire.Forever}, "wire")
	ctx, cancel := context.WithCancel(t.Context())
	cmd := vm.Command(ctx, "sleep", "600")
	cmd.WaitDelay = time.Millisecond
	check(cmd.Start())
	wire.cut(true)
	cancel()
	fails(t, cmd.Wait(), guestwire.ErrAborted, context.Canceled, "WaitDelay")
	wire.cut(false)
	equal(t, must(vm.Executions.Wait(t.Context(), cmd.Process.ID)).Cause, guestwire.CauseCancel)
}

func TestAfterTheAgentsCrash(t *testing.T) {
	agent, ctx := ownAgent(t, "--state-dir", t.TempDir()), t.Context()
	vm, idle := connectWith(t, guestwire.Config{}, agent.target), connectWith(t, guestwire.Config{}, agent.target)
	impatient := connectWith(t, guestwire.Config{Reconnect: guestwire.NoWait}, agent.target)
	cmd := vm.Command(ctx, "sleep", "600")
	check(cmd.Start())
	agent.end(syscall.SIGKILL)
	os.Remove(agent.socket)
	for range 2 {
		// The dial fails with ENOENT, because the agent's socket is gone. The error must not match fs.ErrNotExist, or
		// the caller would think that the guest's file is missing.
		equal(t, errors.Is(fails(t, errorOf(impatient.Files.Stat(ctx, "/")), guestwire.ErrUnavailable), fs.ErrNotExist), false)
	}
	agent.start()
	fails(t, cmd.Wait(), guestwire.ErrInterrupted)
	equal(t, cmd.Record.Status, guestwire.StatusInterrupted)
	echoes(t, idle)
}
