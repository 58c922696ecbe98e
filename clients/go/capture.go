package guestwire

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// The limits of guestwire's own agent. A backend is untrusted, so the output limit that it reports is capped at
// maxOutputBytes.
const (
	defaultOutputBytes = 1 << 20
	maxOutputBytes     = 64 << 20
	maxExecInputBytes  = 64 << 20
	defaultExecTimeout = 10 * time.Minute
	maxTimeout         = 24 * time.Hour
)

// A Result is the output and the final record of a program that was run to its end.
type Result struct {
	*Record
	Stdout, Stderr []byte
	// StdoutCut and StderrCut are set where bytes are missing.
	StdoutCut, StderrCut *Cut
}

// A Cut says that Bytes are missing at Offset of what was returned.
type Cut struct{ Offset, Bytes uint64 }

// Capture runs the program to its end in a single call, and returns both streams. Any exit code, and death by a
// signal, is a result and no error. A program that was stopped gives an error, beside the result so far.
//
// Stdin is read to its end first, and may hold as much as the agent allows, by default 64 MiB.
func (c *Cmd) Capture() (*Result, error) {
	if err := c.checkCapturable(c.Stdout != nil || c.Stderr != nil || c.process != nil); err != nil {
		return nil, err
	}
	c.used = true
	request, err := c.execRequest()
	if err != nil {
		return nil, err
	}
	if c.Stdin != nil {
		most := max(int64(c.vm.channel.limits().GetMaxExecStdinBytes()), maxExecInputBytes)
		if request.Stdin, err = io.ReadAll(io.LimitReader(c.Stdin, most+1)); err != nil {
			return nil, err
		}
		if int64(len(request.Stdin)) > most {
			return nil, invalid("Stdin", "has over %d bytes: use Run, which streams it", most)
		}
	}
	ch := c.vm.channel
	var result *Result
	err = c.vm.starts.run(c, func(ctx context.Context, st *start) error {
		request.Id, request.InstanceId = st.id, st.calls.instanceID
		hold := min(c.captureTimeout(), longestWait) + orDefault(c.KillGrace, 0)
		options := callOptions{hold, c.outputLimit(), st.retries}
		response, err := callOrFetch(ctx, ch, ch.process.Exec, request, options, func() (*pb.ExecResponse, error) {
			return st.readResultInPages(ctx, c.outputLimit())
		})
		if err != nil {
			return err
		}
		if result, err = toResult(response); err == nil {
			st.ended(result.Record)
			ch.confirmations.add(st.id, len(result.Stdout)+len(result.Stderr))
			c.Record = result.Record
		}
		return err
	})
	switch {
	case err == nil && result.Status == StatusExited && result.Truncated && !c.Truncate:
		return result, result.blame(newError(ErrExpired, "%.200q has ended, but the backend no longer has all of its output", result.command()))
	case err != nil || result.Status == StatusExited:
		return result, err
	case result.Cause == CauseOutputLimit:
		return result, result.blame(c.overflowError())
	}
	return result, result.stopError()
}

// Output runs the program and returns its stdout. Its error is that of [Cmd.Wait].
func (c *Cmd) Output() ([]byte, error) {
	if err := c.checkCapturable(c.Stdout != nil || c.outputPiped[0]); err != nil {
		return nil, err
	}
	if c.Truncate {
		return nil, invalid("Truncate", "needs Capture, whose result says what was cut")
	}
	if !c.fitsOneCall() {
		return c.streamedOutput()
	}
	result, err := c.Capture()
	if result == nil {
		return nil, err
	}
	if err == nil {
		err = errorOfEnding(result.Record, result.Stderr)
	}
	return result.Stdout, err
}

// CombinedOutput is like Output, and returns both streams in true order.
func (c *Cmd) CombinedOutput() ([]byte, error) {
	if err := c.checkCapturable(c.Stderr != nil || c.outputPiped[1]); err != nil {
		return nil, err
	}
	c.MergeStderr = true
	return c.Output()
}

func (c *Cmd) checkCapturable(taken bool) error {
	switch err := c.checkUnused(); {
	case err != nil:
		return err
	case taken:
		return newError(ErrInvalidState, "a stream that this call needs is already set or piped")
	case c.MaxOutputBytes < 0:
		return invalid("MaxOutputBytes", "is %d: give 0 for the default, or more", c.MaxOutputBytes)
	case c.Detached:
		return invalid("Detached", "needs Start or Spawn")
	case c.OwnerKey != "":
		return invalid("OwnerKey", "needs Start or Spawn")
	case c.ManualAck:
		return invalid("ManualAck", "needs Start or Spawn")
	}
	return nil
}

// fitsOneCall reports whether a single Exec call will do. It will not if input or output must be streamed while the
// program runs.
func (c *Cmd) fitsOneCall() bool {
	if c.Stderr != nil || c.process != nil {
		return false
	}
	switch c.Stdin.(type) {
	case *bytes.Buffer, *bytes.Reader, *strings.Reader:
		return c.Stdin.(interface{ Len() int }).Len() <= inputPieceBytes
	}
	return c.Stdin == nil
}

// streamedOutput runs the command as a stream, and applies the limits and defaults of an Exec call itself.
func (c *Cmd) streamedOutput() ([]byte, error) {
	kept := &keptOutput{room: c.outputLimit(), overflow: c.overflowError()}
	c.Stdout = keptStream{kept, &kept.stdout}
	if c.Stderr == nil && !c.outputPiped[1] {
		c.Stderr = keptStream{kept, &kept.stderr}
	}
	c.Timeout, c.AfterExit = c.captureTimeout(), cmp.Or(c.AfterExit, AfterExitLeave)
	err := c.Run()
	kept.mu.Lock()
	defer kept.mu.Unlock()
	if exit, ok := errors.AsType[*ExitError](err); ok {
		exit.Stderr = kept.stderr
	} else if err == kept.overflow {
		err = c.Record.blame(kept.overflow)
	}
	return kept.stdout, err
}

func (c *Cmd) captureTimeout() time.Duration {
	return cmp.Or(c.Timeout, reported(c.vm.channel.limits().GetExecTimeoutMs(), defaultExecTimeout))
}

func (c *Cmd) outputLimit() int64 {
	usual := min(int64(c.vm.channel.limits().GetExecOutputBytes()), maxOutputBytes)
	return min(cmp.Or(c.MaxOutputBytes, usual, defaultOutputBytes), maxCursor)
}

func (c *Cmd) overflowError() *Error {
	err := newError(ErrQuotaExceeded, "it was stopped because its output did not fit in %d bytes: "+
		"raise MaxOutputBytes, use Capture with Truncate, or set Stdout and use Run", c.outputLimit())
	err.Field, err.LimitValue = "MaxOutputBytes", uint64(c.outputLimit())
	return err
}

type keptOutput struct {
	mu             sync.Mutex
	stdout, stderr []byte
	room           int64
	overflow       *Error
}

type keptStream struct {
	*keptOutput
	into *[]byte
}

func (s keptStream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := int(min(int64(len(data)), s.room))
	*s.into = append(*s.into, data[:n]...)
	if s.room -= int64(n); n < len(data) {
		return n, s.overflow
	}
	return n, nil
}

func toResult(response *pb.ExecResponse) (*Result, error) {
	record, err := toRecord(response.Record)
	if err != nil {
		return nil, err
	}
	if !record.Final() {
		return nil, brokenReply("it answered Exec while the status was %s", record.Status)
	}
	result := &Result{record, response.Stdout, response.Stderr, toCut(response.StdoutCut), toCut(response.StderrCut)}
	received := int64(len(result.Stdout) + len(result.Stderr))
	// The record also says Truncated if only an observer has missed some output. The byte count shows whether this
	// answer is whole.
	whole := record.Status == StatusExited && received == record.OutputBytes
	record.Truncated = (record.Truncated && !whole) || result.StdoutCut != nil || result.StderrCut != nil
	if record.Status == StatusExited && !record.Truncated && received < record.OutputBytes {
		return nil, brokenReply("it sent %d of %d bytes of output", received, record.OutputBytes)
	}
	return result, nil
}

func toCut(from *pb.Cut) *Cut {
	if from == nil {
		return nil
	}
	return &Cut{Offset: from.Offset, Bytes: from.Bytes}
}
