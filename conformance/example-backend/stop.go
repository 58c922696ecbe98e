// This file stops a tree: SIGTERM and SIGCONT, the grace, and then SIGKILL until nothing is left.
// Rules: 5.10, 6.1, 6.2, 6.5, 6.7.

package main

import (
	"context"
	"time"

	"golang.org/x/sys/unix"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	killInterval = 50 * time.Millisecond
	killPatience = 5 * time.Second
	maxListed    = 1024
)

// stop begins a stop, and does not wait for it. Only a Cancel can hasten one that is under way.
func (e *execution) stop(cause pb.StopCause, grace time.Duration) {
	// A program that has already exited keeps the status EXITED, unless the backend is still waiting for its output or for
	// a filter, or the cause is the output limit or the deadline.
	endedByItself := e.exited() && !e.awaitsFilter && e.afterExit != pb.AfterExit_AFTER_EXIT_FOLLOW &&
		cause != pb.StopCause_STOP_CAUSE_OUTPUT_LIMIT && cause != pb.StopCause_STOP_CAUSE_TIMEOUT
	if !e.final() && !endedByItself && e.record.Cause == pb.StopCause_STOP_CAUSE_UNSPECIFIED {
		e.record.Status, e.record.Cause = pb.Status_STATUS_CANCELLING, cause
	}
	e.stopped = true
	killAt := time.Now().Add(grace)
	if !e.stopping() && !e.treeGone() {
		e.killAt = killAt
		go locked(e.endTree)()
	} else if cause == pb.StopCause_STOP_CAUSE_CANCEL && killAt.Before(e.killAt) {
		e.killAt = killAt
	}
	e.notify()
}

func (e *execution) endTree() {
	signalled := e.tree.signal(unix.SIGTERM, true)
	e.tree.signal(unix.SIGCONT, true)
	for !e.treeGone() && time.Now().Before(e.killAt) {
		killAt := e.killAt
		e.awaitFor(context.Background(), time.Until(killAt), func() bool { return e.treeGone() || e.killAt != killAt })
	}
	for giveUp := time.Now().Add(killPatience); !e.treeGone() && time.Now().Before(giveUp); {
		signalled = append(signalled, e.tree.signal(unix.SIGKILL, true)...)
		e.awaitFor(context.Background(), killInterval, e.treeGone)
	}

	listed := map[identity]bool{}
	list := func(into []*pb.ProcessInfo, processes []process) []*pb.ProcessInfo {
		for _, p := range processes {
			if !listed[p.identity] && len(into) < maxListed {
				into = append(into, &pb.ProcessInfo{Pid: uint32(p.pid), Name: p.name})
			}
			listed[p.identity] = true
		}
		return into
	}
	reap() // No zombie is left when the stop is reported.
	e.record.Survivors = list(nil, e.tree.members(readProcessTable()))
	e.record.Killed = list(e.record.Killed, signalled)
	e.killAt = time.Time{}
	e.notify()
}

func (e *execution) stopping() bool { return !e.killAt.IsZero() }
func (e *execution) treeGone() bool { return e.tree.leader == 0 && !e.record.HasSurvivors }

// settled says whether the status is final and no stop of survivors is under way.
func (e *execution) settled() bool { return e.final() && !e.stopping() }
