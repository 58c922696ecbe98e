package guestwire_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"guestwire.example/guestwire"
)

var (
	repository = must(filepath.Abs("../.."))
	agentFile  = repository + "/dist/guestwire-agent.cjs"
	shared     *agent
)

func TestMain(m *testing.M) {
	if line := os.Getenv(launchVariable); line != "" {
		launchAndWait(line)
	}
	confine()
	shared = startAgent()
	goleak.VerifyTestMain(endsSharedAgent{m})
}

type endsSharedAgent struct{ *testing.M }

func (m endsSharedAgent) Run() int {
	defer shared.remove()
	return m.M.Run()
}

// An agent is a process of the built agent, listening on a Unix socket in its own folder.
type agent struct {
	dir, socket, target string
	flags, addresses    []string
	process             *exec.Cmd
}

func startAgent(flags ...string) *agent {
	dir := must(os.MkdirTemp("", "guestwire-test-"))
	a := &agent{dir: dir, socket: dir + "/agent.sock", target: "unix:" + dir + "/agent.sock", flags: flags}
	a.start()
	return a
}

func ownAgent(t *testing.T, flags ...string) *agent {
	a := startAgent(flags...)
	t.Cleanup(a.remove)
	return a
}

func (a *agent) start() {
	a.process = exec.Command("node", append([]string{"--", agentFile, "--listen", a.target, "--workspace", a.dir + "/workspace"}, a.flags...)...)
	// A panic runs no clean-up, so have the kernel stop the agent when this process ends.
	a.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	log := must(a.process.StderrPipe())
	check(a.process.Start())
	var said string
	for lines := bufio.NewScanner(log); lines.Scan(); said += lines.Text() + "\n" {
		var entry struct {
			Event     string
			Addresses []string
		}
		if json.Unmarshal(lines.Bytes(), &entry); entry.Event == "ready" {
			a.addresses = entry.Addresses
			go io.Copy(io.Discard, log)
			return
		}
	}
	panic("the agent did not start; run npm run build\n" + said)
}

func (a *agent) end(signal syscall.Signal) {
	a.process.Process.Signal(signal)
	a.process.Wait()
}

// crash sends SIGKILL to the agent's serving process. It uses signalPid from the TypeScript test tools, because that
// refuses to signal a process that the tests did not start.
func (a *agent) crash(pid uint32) {
	const script = `import("@guestwire/testing").then(({ signalPid }) => signalPid(process.argv[1], "SIGKILL"))`
	kill := exec.Command("node", "--import", "tsx", "-e", script, fmt.Sprint(pid))
	kill.Dir, kill.Stderr = repository, os.Stderr
	check(kill.Run())
}

func (a *agent) remove() {
	a.end(syscall.SIGTERM)
	os.RemoveAll(a.dir)
}

func connectWith(t *testing.T, config guestwire.Config, target string) *guestwire.VM {
	t.Helper()
	vm, err := config.Connect(t.Context(), target)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := vm.Dispose(t.Context()); err != nil {
			t.Error(err)
		}
	})
	return vm
}

// connect returns a client of the agent that the tests share, and the test's context.
func connect(t *testing.T) (*guestwire.VM, context.Context) {
	t.Helper()
	return connectWith(t, guestwire.Config{}, shared.target), t.Context()
}

// A wire dials an agent, and can cut its connections.
type wire struct {
	socket string
	mu     sync.Mutex
	conns  []net.Conn
	down   bool
}

func (w *wire) dial(context.Context) (net.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.down {
		return nil, errors.New("the wire is down")
	}
	conn, err := net.Dial("unix", w.socket)
	if err == nil {
		w.conns = append(w.conns, conn)
	}
	return conn, err
}

func (w *wire) cut(staysDown bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.down = staysDown
	for _, conn := range w.conns {
		conn.Close()
	}
}

func sh(ctx context.Context, vm *guestwire.VM, line string, args ...string) *guestwire.Cmd {
	return vm.Command(ctx, "sh", append([]string{"-c", line, "sh"}, args...)...)
}

// until waits for a condition. It has no deadline, and relies on the test's own time limit.
func until(condition func() bool) {
	for !condition() {
		time.Sleep(10 * time.Millisecond)
	}
}

func written(path string) (line string) {
	until(func() bool {
		data, _ := os.ReadFile(path)
		line = string(data)
		return strings.HasSuffix(line, "\n")
	})
	return strings.TrimSpace(line)
}

func isRunning(pid any) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%v/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func readLine(from io.Reader) string {
	return must(bufio.NewReader(from).ReadString('\n'))
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %.300s, want %.300s", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

// fails asserts that err is an Error that matches each target. A target that is a string must be in its message.
func fails(t *testing.T, err error, targets ...any) *guestwire.Error {
	t.Helper()
	typed, ok := errors.AsType[*guestwire.Error](err)
	if !ok {
		t.Fatalf("got %#v, want an Error like %v", err, targets)
	}
	for _, target := range targets {
		words, isText := target.(string)
		if (isText && !strings.Contains(typed.Message, words)) || (!isText && !errors.Is(err, target.(error))) {
			t.Errorf("got %v, want %v", err, target)
		}
	}
	return typed
}
