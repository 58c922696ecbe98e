package transport

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	keptStderrBytes = 2048
	explanationWait = time.Second
	// exitWait is longer than an agent needs to stop its executions, including the grace period and SIGKILL.
	exitWait = 10 * time.Second
	killWait = 2 * time.Second
)

func runCommand(command string) (net.Conn, error) {
	return startProgram(shellCommand(command), "the command", false)
}

func runLocalAgent() (net.Conn, error) {
	if runtime.GOOS != "linux" {
		return nil, permanent("local: needs Linux, and this is %s", runtime.GOOS)
	}
	workspace, err := os.Getwd()
	if err != nil {
		return nil, PermanentError{err}
	}
	path, err := exec.LookPath(cmp.Or(os.Getenv("GUESTWIRE_LOCAL_AGENT"), "guestwire-agent"))
	if err != nil {
		return nil, permanent("put guestwire-agent on PATH, or name it in GUESTWIRE_LOCAL_AGENT (%w)", err)
	}
	cmd := inOwnSession(exec.Command(path, "--listen", "stdio:", "--workspace", workspace))
	// Drop the settings meant for this machine's own agent, such as its state directory.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "GUESTWIRE_AGENT_") })
	return startProgram(cmd, "the local agent", true)
}

// A program is a net.Conn over a process's stdin and stdout. Once the process ends, reads fail with an error that
// quotes its stderr.
type program struct {
	cmd           *exec.Cmd
	name          string
	neverRecovers bool
	stdin         io.WriteCloser
	stdout        *os.File
	stderr        tail
	exited        chan struct{}
	closing       sync.Once
}

func startProgram(cmd *exec.Cmd, name string, neverRecovers bool) (net.Conn, error) {
	// StdoutPipe will not do, because Wait would close it and lose any unread bytes.
	stdout, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p := &program{cmd: cmd, name: name, neverRecovers: neverRecovers, stdout: stdout, exited: make(chan struct{})}
	// WaitDelay is needed because a child of the program may hold its stderr open.
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirs, &p.stderr, explanationWait/2
	if p.stdin, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		stdout.Close()
		return nil, permanent("%s could not be run: %w", name, err)
	}
	go func() {
		cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *program) Read(data []byte) (int, error) {
	n, err := p.stdout.Read(data)
	if errors.Is(err, io.EOF) {
		err = p.explain()
	}
	return n, err
}

func (p *program) Write(data []byte) (int, error) {
	n, err := p.stdin.Write(data)
	if err != nil {
		// The program's exit status and stderr explain more than EPIPE does.
		err = p.explain()
	}
	return n, err
}

// Close closes stdin, which tells an agent to stop everything and exit. A program that keeps running is signalled.
func (p *program) Close() error {
	p.closing.Do(func() {
		p.stdin.Close()
		go io.Copy(io.Discard, p.stdout)
		go func() {
			defer p.stdout.Close()
			if !p.exitsWithin(exitWait) {
				signalGroup(p.cmd.Process, syscall.SIGTERM)
			}
			if !p.exitsWithin(killWait) {
				signalGroup(p.cmd.Process, syscall.SIGKILL)
			}
		}()
	})
	return nil
}

func (p *program) exitsWithin(limit time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

func (p *program) explain() error {
	if !p.exitsWithin(explanationWait) {
		return fmt.Errorf("%s closed its pipe", p.name)
	}
	err := fmt.Errorf("%s ended with %v", p.name, p.cmd.ProcessState)
	if words := strings.TrimSpace(string(p.stderr)); words != "" {
		err = fmt.Errorf("%w: %s", err, words)
	}
	if code := p.cmd.ProcessState.ExitCode(); p.neverRecovers || code == 126 || code == 127 {
		return PermanentError{err}
	}
	return err
}

func (p *program) LocalAddr() net.Addr              { return &net.UnixAddr{Net: "pipe"} }
func (p *program) RemoteAddr() net.Addr             { return &net.UnixAddr{Net: "pipe", Name: p.name} }
func (p *program) SetDeadline(time.Time) error      { return os.ErrNoDeadline }
func (p *program) SetReadDeadline(time.Time) error  { return os.ErrNoDeadline }
func (p *program) SetWriteDeadline(time.Time) error { return os.ErrNoDeadline }

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-keptStderrBytes):]
	return len(data), nil
}
