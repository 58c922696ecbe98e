// Package launcher runs a command that prints a target. It runs under tether.sh, which ends it however this process ends.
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
	// After the grace, tether.sh takes 5 s from SIGTERM to SIGKILL. The rest is for a busy machine.
	killWait = 15 * time.Second
	// Time for the launcher's last words, and for the answers that the guest sent just before its end.
	lastWordsWait = time.Second
	statusKilled  = 128 + 9
)

//go:embed tether.sh
var tetherScript string

// A Process is a launcher that was started.
type Process struct {
	Output
	// Ended is closed when the launcher has ended and its last words are in. What it started may still be ending.
	Ended chan struct{}

	shell     *exec.Cmd
	tether    *os.File
	grace     time.Duration
	status    atomic.Pointer[int]
	gone      chan struct{}
	interrupt func()
}

// Start runs argv. When it is stopped, it has the grace to tidy up.
func Start(argv, env []string, grace time.Duration) (*Process, error) {
	seconds := strconv.Itoa(int(math.Ceil(grace.Seconds())))
	p := &Process{
		Output: Output{FirstLine: make(chan string, 1)},
		Ended:  make(chan struct{}),
		shell:  exec.Command("/bin/sh", append([]string{"-c", tetherScript, "launcher", seconds}, argv...)...),
		grace:  grace,
		gone:   make(chan struct{}),
	}
	p.shell.Env, p.shell.WaitDelay = env, lastWordsWait
	p.shell.Stdout, p.shell.Stderr = writerFunc(p.takeStdout), writerFunc(p.takeStderr)
	var err error
	if p.tether, err = startTethered(p.shell); err != nil {
		return nil, err
	}
	// A line asks for the end as the closing of the socket does, and leaves the socket open for the exit status.
	p.interrupt = sync.OnceFunc(func() { p.tether.WriteString("\n") })
	go p.follow()
	return p, nil
}

func (p *Process) follow() {
	announceEnd := sync.OnceFunc(func() { close(p.Ended) })
	var status int
	if _, err := fmt.Fscanln(p.tether, &status); err == nil {
		p.status.Store(&status)
		p.interrupt()
		defer time.AfterFunc(lastWordsWait, announceEnd).Stop()
	}
	io.Copy(io.Discard, p.tether)
	p.tether.Close()
	// The group has killed itself by now, unless it was suspended.
	killGroup(p.shell.Process)
	p.shell.Wait()
	announceEnd()
	close(p.gone)
}

// Status is the exit status as a shell gives it. There is none while the launcher runs, or if its whole group was killed.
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
	defer time.AfterFunc(p.grace+killWait, func() { p.tether.Close() }).Stop()
	<-p.gone
	status, exited := p.Status()
	return wasRunning && (!exited || status == statusKilled)
}

// Quoting adds the end of the launcher's output to a message.
func (p *Process) Quoting(message string) string {
	if words := strings.TrimSpace(p.lastWords()); words != "" {
		return message + ". Its last words:\n" + words
	}
	return message
}
