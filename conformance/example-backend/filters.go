// This file waits for a filter that is still at work when the program exits, as after `exec > >(sort)` in bash.
// Rules: 5.12.
//
// Linux does not say who wrote to a pipe, so a filter is known by signs: its input is a pipe that nobody can write to
// any more, and it does not look like part of a background pipeline. Any other child that reads a pipe may still be a
// filter. It gets a short time, and then the record says that it was left running.

package main

import (
	"context"
	"fmt"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

const (
	filterInterval = 50 * time.Millisecond
	filterPatience = time.Second
)

// awaitFilters returns false if the deadline comes while a filter is at work.
func (e *execution) awaitFilters(deadline context.Context) bool {
	defer func() { e.awaitsFilter = false }()
	over := func() bool { return e.stopped || e.treeGone() }
	for giveUp := time.Now().Add(filterPatience); !over(); e.awaitFor(deadline, filterInterval, over) {
		sure, possible, hasInput := e.findFilters()
		switch e.awaitsFilter = sure; {
		case sure && deadline.Err() != nil:
			return false
		case sure:
			giveUp = time.Now().Add(filterPatience)
		case !possible || deadline.Err() != nil || time.Now().After(giveUp):
			e.record.FilterLeftRunning = possible
			e.record.Truncated = e.record.Truncated || hasInput
			return true
		}
	}
	return true
}

func (e *execution) findFilters() (sure, possible, hasInput bool) {
	// backgroundInput has the input pipe of each process that belongs to a background job.
	backgroundInput := map[int]os.FileInfo{}
	for _, p := range e.tree.members(readProcessTable()) {
		stdin := fmt.Sprintf("/proc/%d/fd/0", p.pid)
		info, err := os.Stat(stdin)
		if err != nil || info.Mode().Type() != os.ModeNamedPipe || os.SameFile(info, e.input.identity) {
			continue
		}
		// The commands of a background loop in bash do not ignore SIGINT, but they share the loop's input.
		background := p.ignoresInterrupt || os.SameFile(info, backgroundInput[p.parent])
		if background {
			backgroundInput[p.pid] = info
		}
		fd, err := unix.Open(stdin, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		// A shell's background job ignores SIGINT or has its own process group, and is not a filter. The exception is a
		// reader of a named pipe, because such a filter can only be started as a background job.
		target, _ := os.Readlink(stdin)
		named := path.IsAbs(target)
		if possible = true; named || !background && p.group == e.tree.session {
			if named {
				// Linux reports a hang-up on a named pipe only to a reader that has seen a writer, so open and close one.
				writer, _ := unix.Open(stdin, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
				unix.Close(writer)
			}
			sure, hasInput = sure || hungUp(fd), hasInput || unread(fd) > 0
		}
		unix.Close(fd)
	}
	return sure, possible, hasInput
}
