// This file waits for every child of the backend, and publishes the exits of programs.
// Rules: 5.1 to 5.6, 5.10, 5.11.

package main

import (
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// programs has the executions whose programs have not been reaped, by pid. Such a pid cannot have been reused.
var programs = map[int]*execution{}

// startReaper makes the backend the parent of every orphan of its programs. So the last process of a tree is always
// its own child, and SIGCHLD tells it when a tree may have gone.
func startReaper() error {
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, unix.SIGCHLD)
	go func() {
		for range deaths {
			locked(reap)()
		}
	}()
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// reap waits for all that have died, since one SIGCHLD may stand for many.
func reap() {
	for {
		var status unix.WaitStatus
		var usage unix.Rusage
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, &usage)
		if pid <= 0 {
			break
		}
		if e := programs[pid]; e != nil {
			delete(programs, pid)
			e.publishExit(status, &usage)
		}
	}
	table := readProcessTable()
	for _, e := range executions {
		if e.record.HasSurvivors {
			e.record.HasSurvivors = len(e.tree.members(table)) > 0
			e.notify()
		}
	}
}

func (e *execution) publishExit(status unix.WaitStatus, usage *unix.Rusage) {
	e.tree.leader = 0
	e.record.HasSurvivors = true // Until reap has looked.
	e.drainPipes()
	e.record.ExitCursor = new(e.log.end())
	e.record.Exit = &pb.Exit{Kind: &pb.Exit_Code{Code: uint32(status.ExitStatus())}}
	if status.Signaled() {
		e.record.Exit.Kind = &pb.Exit_Signal{Signal: &pb.ExitSignal{
			Number:     uint32(status.Signal()),
			Name:       unix.SignalName(status.Signal()),
			CoreDumped: status.CoreDump(),
		}}
	}
	e.record.Usage = &pb.Usage{
		WallMs:      float64(time.Since(e.startedAt)) / 1e6,
		UserCpuMs:   float64(usage.Utime.Nano()) / 1e6,
		SystemCpuMs: float64(usage.Stime.Nano()) / 1e6,
	}
}
