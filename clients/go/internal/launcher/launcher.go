// Package launcher runs a launcher: a command that starts a guest, prints its target, and runs until it is interrupted.
// The command runs under supervisor.sh, which stops it even if this process is killed.
package launcher

import (
	_ "embed"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// After the grace period, supervisor.sh takes 5 s from SIGTERM to SIGKILL. The rest allows for a busy machine.
	killWait = 15 * time.Second
	// How long to wait, after the launcher exits, for its last output and for answers that the guest had already sent.
	lastOutputWait = time.Second
	statusKilled   = 128 + 9
)

//go:embed supervisor.sh
var supervisorScript string

// A Process is a launcher that was started.
type Process struct {
	Output
	// Ended is closed once the launcher has ended and its last output has been read. Its children may still be ending.
	Ended chan struct{}

	shell     *exec.Cmd
	control   *os.File
	grace     time.Duration
	status    atomic.Pointer[int]
	gone      chan struct{}
	interrupt func()
}

// Start runs argv under the supervisor. When it is stopped, it gets the grace period to clean up.
func Start(argv, env []string, grace time.Duration) (*Process, error) {
	seconds := strconv.Itoa(int(math.Ceil(grace.Seconds())))
	p := &Process{
		Output: Output{FirstLine: make(chan string, 1)},
		Ended:  make(chan struct{}),
		shell:  exec.Command("/bin/sh", append([]string{"-c", supervisorScript, "launcher", seconds}, argv...)...),
		grace:  grace,
		gone:   make(chan struct{}),
	}
	p.shell.Env, p.shell.WaitDelay = env, lastOutputWait
	p.shell.Stdout, p.shell.Stderr = writerFunc(p.takeStdout), writerFunc(p.takeStderr)
	var err error
	if p.control, err = startSupervisor(p.shell); err != nil {
		return nil, err
	}
	// Writing a line requests a stop just as closing the socket does, but keeps the socket open for the exit status.
	p.interrupt = sync.OnceFunc(func() { p.control.WriteString("\n") })
	go p.follow()
	return p, nil
}

func (p *Process) follow() {
	announceEnd := sync.OnceFunc(func() { close(p.Ended) })
	var status int
	if _, err := fmt.Fscanln(p.control, &status); err == nil {
		p.status.Store(&status)
		p.interrupt()
		defer time.AfterFunc(lastOutputWait, announceEnd).Stop()
	}
	io.Copy(io.Discard, p.control)
	p.control.Close()
	// By now the process group has killed itself, unless it was suspended.
	killGroup(p.shell.Process)
	p.shell.Wait()
	announceEnd()
	close(p.gone)
}

// Status returns the exit status in a shell's form. exited is false while the launcher runs, or if its whole group was
// killed.
func (p *Process) Status() (status int, exited bool) {
	if stored := p.status.Load(); stored != nil {
		return *stored, true
	}
	return 0, false
}

// Ending says how the launcher ended.
func (p *Process) Ending() string {
	if status, exited := p.Status(); exited {
		return fmt.Sprint("the launcher exited with code ", status)
	}
	return "the launcher was killed"
}

// Stop ends the launcher, waits for that, and reports whether it had to be killed.
func (p *Process) Stop() (killed bool) {
	wasRunning := p.status.Load() == nil
	select {
	case <-p.Ended:
		wasRunning = false
	default:
	}
	p.interrupt()
	defer time.AfterFunc(p.grace+killWait, func() { p.control.Close() }).Stop()
	<-p.gone
	status, exited := p.Status()
	return wasRunning && (!exited || status == statusKilled)
}

// WithOutput appends the end of the launcher's output to an error message.
func (p *Process) WithOutput(message string) string {
	if tail := strings.TrimSpace(p.outputTail()); tail != "" {
		return message + ". Its last words:\n" + tail
	}
	return message
}
