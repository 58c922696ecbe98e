// This file reads a program's output, as fast as its owner takes it.
// Rules: 5.4, 5.7, 8.1 to 8.3, 8.5, 8.17.
//
// A pipe is only ever read with mu held, and never blocks. So no byte is on its way between the pipe and the log
// when an exit is published.

package main

import (
	"context"
	"time"

	"golang.org/x/sys/unix"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// hangUpInterval is how often a pipe is checked for its end while the window is full.
const hangUpInterval = 50 * time.Millisecond

type outputPipe struct {
	fd     int
	stream pb.OutputStream
	closed bool
}

func (e *execution) openOutput(fd int, stream pb.OutputStream) {
	pipe := &outputPipe{fd: fd, stream: stream}
	e.pipes = append(e.pipes, pipe)
	go locked(func() { e.pump(pipe) })()
}

// pump reads a pipe until nobody can write to it. That may be long after the final status: closing it sooner would
// kill the children that were left running, with SIGPIPE.
func (e *execution) pump(pipe *outputPipe) {
	for !hungUp(pipe.fd) {
		e.read(pipe, e.room())
		if e.awaitFor(context.Background(), hangUpInterval, func() bool { return e.room() > 0 }) {
			unlocked(func() { unix.Poll([]unix.PollFd{{Fd: int32(pipe.fd), Events: unix.POLLIN}}, -1) })
		}
	}
	e.read(pipe, unread(pipe.fd))
	unix.Close(pipe.fd)
	pipe.closed = true
	e.notify()
}

// room is how many bytes may be read now. Output after the final status is only history, so the window never blocks it.
func (e *execution) room() int {
	if e.final() {
		return int(limits.WindowBytes)
	}
	return int(limits.WindowBytes) - int(e.log.unacknowledged())
}

// drainPipes reads what the pipes hold now, even if the window is full. It reads only once, because a child may never
// stop writing.
func (e *execution) drainPipes() {
	for _, pipe := range e.pipes {
		if !pipe.closed {
			e.read(pipe, unread(pipe.fd))
		}
	}
}

func (e *execution) read(pipe *outputPipe, most int) {
	data := make([]byte, max(0, min(most, unread(pipe.fd))))
	size, _ := unix.Read(pipe.fd, data)
	if size <= 0 {
		return
	}
	data = data[:size]
	if e.final() {
		e.log.addHistory(pipe.stream, data)
		e.record.Truncated = e.record.Truncated || e.log.lostHistory()
	} else {
		e.log.add(pipe.stream, data)
		if e.result != nil {
			e.log.acknowledge(e.log.end())
			e.collect(pipe.stream, data)
		}
	}
	e.notify()
}

// outputClosed says whether all of the output has been read, and no more can come.
func (e *execution) outputClosed() bool {
	for _, pipe := range e.pipes {
		if !pipe.closed && (!hungUp(pipe.fd) || unread(pipe.fd) > 0) {
			return false
		}
	}
	return true
}

// hungUp says whether a pipe's last writer has closed it.
func hungUp(fd int) bool {
	polled := []unix.PollFd{{Fd: int32(fd)}}
	unix.Poll(polled, 0)
	return polled[0].Revents&unix.POLLHUP != 0
}

// unread is the count of bytes in a pipe.
func unread(fd int) int {
	count, _ := unix.IoctlGetUint32(fd, unix.TIOCINQ)
	return int(count)
}
