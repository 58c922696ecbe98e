// This file hands a program its input, from a queue that Exec or WriteInput fills.
// Rules: 9.1, 9.2, 9.4, 9.6, 9.11.

package main

import (
	"context"
	"os"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	inputPiece = 64 * kib
	// inputCredit includes one extra piece, because the program may read the piece being written before it is counted.
	inputCredit = 256*kib + inputPiece
)

type input struct {
	pipe     *os.File
	identity os.FileInfo // Tells this pipe from others.
	open     bool        // WriteInput may add to it.
	queue    []byte      // Accepted, and not yet handed to the program.
	handed   uint64
	offset   uint64 // The count of bytes that WriteInput has accepted.
	ended    bool
	closed   bool
}

func (e *execution) openInput(fd int) {
	e.input.pipe = os.NewFile(uintptr(fd), "input")
	e.input.identity, _ = e.input.pipe.Stat()
	go locked(e.feedInput)()
}

func (e *execution) feedInput() {
	in := &e.input
	defer in.pipe.Close()
	for {
		e.await(context.Background(), func() bool { return len(in.queue) > 0 || in.ended || in.closed })
		if len(in.queue) == 0 {
			in.queue = nil
			return
		}
		piece := in.queue[:min(len(in.queue), inputPiece)]
		var err error
		unlocked(func() { _, err = in.pipe.Write(piece) })
		if err != nil || in.closed {
			in.close()
		} else {
			in.queue = in.queue[len(piece):]
			in.handed += uint64(len(piece))
		}
		e.notify()
	}
}

// close drops what is queued. Closing the pipe also ends a write that is blocked.
func (in *input) close() {
	in.closed, in.queue = true, nil
	in.pipe.Close()
}

func (in *input) limit() uint64 { return in.handed + inputCredit }

func (in *input) state() *pb.InputState {
	if !in.open {
		return nil
	}
	return &pb.InputState{Offset: in.offset, Limit: in.limit(), Ended: in.ended, Closed: in.closed}
}
