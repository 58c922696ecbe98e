package guestwire

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	defaultReadyWait = 30 * time.Second
	// The final "not ready" answer is sent at the deadline and carries the last output, so it gets this long to arrive.
	lastAnswerWait     = 2 * time.Second
	maxLastOutputBytes = 4 << 10
)

// WaitForPort returns once the program accepts connections at an address, given as for [VM.DialContext].
//
// It waits until the context's deadline, or for 30 s if there is none, and then fails with [ErrTimedOut]. If the
// program ends first, it fails at once with [ErrInvalidState]. Both errors have Record and LastOutput set.
func (p *Process) WaitForPort(ctx context.Context, network, address string) error {
	to, err := p.vm.parseEndpoint(network, address)
	if err != nil {
		return err
	}
	request := &pb.WaitUntilReadyRequest{Sign: &pb.WaitUntilReadyRequest_Port{Port: to.Port}}
	if to.SocketPath != "" {
		request.Sign = &pb.WaitUntilReadyRequest_SocketPath{SocketPath: to.SocketPath}
	} else if to.Address != nil {
		request.Sign = &pb.WaitUntilReadyRequest_Address{Address: to.Address}
	}
	_, err = p.waitUntilReady(ctx, request, "listened on "+address)
	return err
}

// WaitForOutput returns the first line of stdout or stderr that contains the text. The guest does the search, so no
// output is consumed. It times out and fails as [Process.WaitForPort] does.
func (p *Process) WaitForOutput(ctx context.Context, text string) (line string, err error) {
	return p.WaitForOutputFrom(ctx, 0, text)
}

// WaitForOutputFrom is like WaitForOutput, but lines that had ended before the cursor do not count.
func (p *Process) WaitForOutputFrom(ctx context.Context, cursor int64, text string) (line string, err error) {
	request := &pb.WaitUntilReadyRequest{Sign: &pb.WaitUntilReadyRequest_Text{Text: text}}
	return p.waitForLine(ctx, cursor, request, fmt.Sprintf("printed %.200q", text))
}

// WaitForMatch is like WaitForOutput, for a line that matches a regular expression.
func (p *Process) WaitForMatch(ctx context.Context, pattern *regexp.Regexp) (line string, err error) {
	return p.WaitForMatchFrom(ctx, 0, pattern)
}

// WaitForMatchFrom is like WaitForMatch, but lines that had ended before the cursor do not count.
func (p *Process) WaitForMatchFrom(ctx context.Context, cursor int64, pattern *regexp.Regexp) (line string, err error) {
	request := &pb.WaitUntilReadyRequest{Sign: &pb.WaitUntilReadyRequest_Pattern{Pattern: pattern.String()}}
	return p.waitForLine(ctx, cursor, request, fmt.Sprintf("printed a line that matches %#.200q", pattern))
}

func (p *Process) waitForLine(ctx context.Context, cursor int64, request *pb.WaitUntilReadyRequest, condition string) (string, error) {
	if cursor < 0 {
		return "", invalid("cursor", "must not be negative")
	}
	request.Cursor = uint64(cursor)
	return p.waitUntilReady(ctx, request, condition)
}

// waitUntilReady polls until the program is ready. condition is the wording for errors, such as "listened on :80".
func (p *Process) waitUntilReady(caller context.Context, request *pb.WaitUntilReadyRequest, condition string) (string, error) {
	ch := p.vm.channel
	deadline, bounded := caller.Deadline()
	if !bounded {
		deadline = time.Now().Add(defaultReadyWait)
	}
	ctx, cancel := outlastDeadline(caller, deadline.Add(lastAnswerWait))
	defer cancel()
	request.Id, request.InstanceId = p.ID, p.calls().instanceID
	record, last, unsearched := p.Record(), []byte(nil), uint64(0)
	for {
		begun := time.Now()
		hold := max(min(longestHold, reported(ch.limits().GetMaxWaitMs(), longestHold), time.Until(deadline)), 0)
		request.WaitMs = new(ceilMs(hold))
		response, err := call(ctx, ch, ch.process.WaitUntilReady, request, callOptions{hold: hold})
		if err != nil && ctx.Err() == context.DeadlineExceeded {
			break
		}
		if response.GetReady() {
			return response.Line, nil
		}
		if record, err = recordIn(response, err); err != nil {
			return "", err
		}
		request.Cursor, last, unsearched = response.Cursor, response.LastOutput, unsearched+response.UnsearchedBytes
		if response.Ended {
			err := newError(ErrInvalidState, "%.200q ended (%s) before it %s", record.command(), record.ending(), condition)
			return "", notReady(err, record, last, unsearched)
		}
		if !time.Now().Before(deadline) || sleep(ctx, emptyPollPause-time.Since(begun)) != nil && ctx.Err() == context.DeadlineExceeded {
			break
		}
	}
	err := newError(ErrTimedOut, "%.200q still runs, and had not %s by the deadline", record.command(), condition)
	err.Err = context.DeadlineExceeded
	return "", notReady(err, record, last, unsearched)
}

// outlastDeadline returns a context that is cancelled with its parent, and has a later deadline in place of the parent's.
func outlastDeadline(parent context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	detached, stop := context.WithCancelCause(context.WithoutCancel(parent))
	follow := func() {
		if parent.Err() == context.Canceled {
			stop(context.Cause(parent))
		}
	}
	follow()
	unwatch := context.AfterFunc(parent, follow)
	ctx, cancel := context.WithDeadline(detached, deadline)
	return ctx, func() {
		unwatch()
		cancel()
		stop(nil)
	}
}

func notReady(err *Error, record *Record, last []byte, unsearchedBytes uint64) *Error {
	if unsearchedBytes > 0 {
		err.Message += fmt.Sprintf("; %d bytes of its output were no longer kept, and were not searched", unsearchedBytes)
	}
	err.LastOutput = last[max(0, len(last)-maxLastOutputBytes):]
	if shown := strings.TrimSpace(string(err.LastOutput)); shown != "" {
		// Quote the output, so that the guest cannot send escape sequences to a terminal that shows the error.
		err.Message += fmt.Sprintf("; its last output was %q", shown)
	}
	return record.blame(err)
}
