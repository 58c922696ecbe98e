package guestwire

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// This file runs each start at most once.
//
// Every start carries an id and the instance id that the client expects. If its answer is lost, the same request is
// sent again. A backend that knows the id joins the first run, and a backend with another instance id refuses it. So a
// repeat never runs the program a second time.
//
// The client also remembers each start that may still be running, or may have left children, so that Dispose can stop
// it.

const (
	pruneInterval = 4096
	cancelsAtOnce = 256
)

// A start holds what makes the start of one execution safe to repeat.
type start struct {
	starts  *starts
	id      string
	calls   Executions
	retries *retries
	// ownerKey is set only for an attached stream. It is guarded by the lock of starts.
	ownerKey string
}

// starts holds the starts of one VM.
type starts struct {
	channel *channel
	chosen  chosenIDs

	mu sync.Mutex
	// live has the starts that Dispose must stop. The value is true for one that has ended and may have left children.
	live     map[*start]bool
	pruneAt  int
	disposed bool
}

// run makes the start by calling send. The context that send gets ends only when waiting for the answer has become
// useless.
func (s *starts) run(cmd *Cmd, send func(context.Context, *start) error) error {
	for first := true; ; first = false {
		instanceID, newKey := s.chosen.instanceFor(cmd, s.channel.info.Load())
		st, failure := s.begin(cmd, instanceID)
		if failure != nil {
			return failure
		}
		if failure = st.sendStoppable(cmd, send); failure == nil {
			return nil
		}
		err, inDoubt := typed(failure), st.retries.inDoubt()
		if isEnding(err) {
			s.channel.confirmations.add(st.id, 0)
		}
		switch {
		case err.Record != nil:
			// stop has already given the final record to st.ended.
		case isEnding(err) && err.Started == StartedYes:
			st.mayHaveLeftChildren()
		case !inDoubt || err.Started == StartedNo:
			st.forget()
		}
		if newKey != "" && !inDoubt && err.Record == nil && err.Started != StartedYes {
			s.chosen.forget(newKey)
		}
		if err.Code == ErrInterrupted && s.channel.refreshInfo(cmd.ctx) == nil {
			// A generated id that was sent only once, and was refused, never ran: the instance id had changed before
			// the call was made. So the command can be started again, under a new id and the new instance id.
			neverRan := !inDoubt && err.Started != StartedYes && s.channel.info.Load().GetInstanceId() != st.calls.instanceID
			if first && neverRan && cmd.ID == "" && cmd.InstanceID == "" {
				continue
			}
		}
		switch {
		case err.Started != "":
			return err
		case inDoubt:
			return err.about(st.id, StartedUnknown)
		}
		return err.about(st.id, StartedNo)
	}
}

// isEnding reports whether a start's error tells how the execution ended, as opposed to refusing the call.
func isEnding(err *Error) bool {
	switch {
	case err.Record != nil:
		return true
	case err.origin != fromBackend:
		return false
	case err.Code == ErrQuotaExceeded:
		return err.Started == StartedYes
	}
	return err.Code == ErrStartFailed || (err.Code == ErrAborted && err.Started == StartedNo)
}

// sendStoppable calls send, and sends Cancel if the command's context ends meanwhile. Cancel also keeps a start that
// has not arrived yet from running. The start's own call stays open, because it brings the output so far, and because a
// server allows only a limited rate of resets.
func (st *start) sendStoppable(cmd *Cmd, send func(context.Context, *start) error) error {
	if cmd.ctx.Err() != nil {
		return aborted(cmd.ctx)
	}
	ctx, giveUp := context.WithCancelCause(context.WithoutCancel(cmd.ctx))
	defer giveUp(nil)
	stopped := make(chan error, 1)
	unwatch := context.AfterFunc(cmd.ctx, func() {
		err := aborted(cmd.ctx)
		if !st.retries.withdraw() {
			_, err = st.stop(cmd)
		}
		if err.Record == nil {
			giveUp(clientCause{err})
		} else {
			// The execution has stopped, so the start's answer is due. It gets the time limit of an ordinary call.
			patience := orDefault(cmd.WaitDelay, st.starts.channel.patience(0))
			overdue := time.AfterFunc(patience, func() { giveUp(clientCause{err}) })
			context.AfterFunc(ctx, func() { overdue.Stop() })
		}
		stopped <- err
	})
	err := send(ctx, st)
	if unwatch() {
		return err
	}
	stopError := <-stopped
	// An owner's stream has begun, and brings the output so far and the ending, as if the context had ended later.
	if err == nil && cmd.process != nil && !cmd.Detached {
		return nil
	}
	return stopError
}

// stop cancels an execution whose command's context is done, and returns that command's error. With no record, it
// is not known to have stopped.
func (st *start) stop(cmd *Cmd) (*Record, *Error) {
	err := aborted(cmd.ctx)
	var record *Record
	done := make(chan error, 1)
	// The Cancel runs in the background, so that it goes on after WaitDelay has passed.
	st.starts.channel.linger(func() {
		var failure error
		if record, failure = st.calls.Cancel(context.WithoutCancel(cmd.ctx), st.id); failure == nil {
			st.ended(record)
		}
		done <- failure
	})
	select {
	case failure := <-done:
		if failure == nil {
			return record, record.blame(err)
		}
		cause := typed(failure)
		err = &Error{Code: cause.Code, Message: err.Message + ", and it could not be stopped: " + cause.Message, Err: err.Err}
	case <-time.After(orDefault(cmd.WaitDelay, longestWait)):
		err = &Error{Code: err.Code, Message: err.Message + ", and its stop was not over within WaitDelay", Err: err.Err}
	}
	return nil, err.about(st.id, StartedUnknown)
}

func (s *starts) begin(cmd *Cmd, instanceID string) (*start, error) {
	ch := s.channel
	st := &start{
		starts:  s,
		id:      cmp.Or(cmd.ID, newID()),
		calls:   Executions{channel: ch, instanceID: instanceID},
		retries: ch.retriesWithin(ch.idMemory()),
	}
	// From revision 2 on, a backend remembers a chosen id until the guest reboots, so such an id needs no guard.
	if cmd.ID == "" || cmd.GeneratedID || ch.info.Load().GetProtocolRevision() < 2 {
		st.retries.beforeRepeat = st.guardAgainstLateRepeat()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.disposed {
		return nil, newError(ErrAborted, "%s was disposed", ch.target).about(st.id, StartedNo)
	}
	if !cmd.Detached {
		s.live[st] = false
	}
	if len(s.live) >= s.pruneAt {
		s.pruneAt = math.MaxInt
		go s.pruneSurvivors(maps.Clone(s.live))
	}
	return st, nil
}

// guardAgainstLateRepeat returns a check to run before each repeat of the start. A repeat that arrives after the
// backend has forgotten the id would run again, as when the host has slept or this process was stopped. So a late
// repeat is sent only once a Get has shown that the backend still knows the id.
func (st *start) guardAgainstLateRepeat() func(context.Context) error {
	// Round(0) leaves only the wall clock, since the monotonic one stands still while the host sleeps.
	knownAt := time.Now().Round(0)
	return func(ctx context.Context) error {
		now := time.Now().Round(0)
		// The last quarter is for the time that the repeat takes to arrive.
		if now.Sub(knownAt).Abs() < st.starts.channel.idMemory()*3/4 {
			return nil
		}
		_, err := st.calls.Get(ctx, st.id)
		if errors.Is(err, ErrNotFound) {
			return newError(ErrExpired, "%s was sent too long ago for the backend to know whether it ran; it was not sent again",
				st.id).about(st.id, StartedUnknown)
		}
		knownAt = now
		return err
	}
}

func (ch *channel) idMemory() time.Duration {
	return reported(ch.limits().GetIdMemoryMs(), 10*time.Minute)
}

// ended takes the final record, so that Dispose leaves alone what needs no stopping.
func (st *start) ended(record *Record) {
	s := st.starts
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, live := s.live[st]; !live || !record.Final() {
		return
	}
	if s.live[st] = true; !record.HasSurvivors {
		delete(s.live, st)
	}
}

// mayHaveLeftChildren keeps the start on the list for Dispose. It is called when an error has told the ending, since no
// record then says whether children survive.
func (st *start) mayHaveLeftChildren() {
	st.ended(&Record{Status: StatusCancelled, HasSurvivors: true})
}

func (st *start) setOwnerKey(key string) {
	st.starts.mu.Lock()
	defer st.starts.mu.Unlock()
	st.ownerKey = key
}

func (st *start) forget() {
	st.starts.mu.Lock()
	defer st.starts.mu.Unlock()
	delete(st.starts.live, st)
}

// pruneSurvivors asks which surviving children have ended, to keep the list short. Nothing else would tell the client.
func (s *starts) pruneSurvivors(live map[*start]bool) {
	for st, ended := range live {
		if !ended {
			continue
		}
		if record, err := st.calls.Get(s.channel.life, st.id); err == nil {
			st.ended(record)
		} else if isGone(err) {
			st.forget()
		} else {
			break
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pruneAt = len(s.live) + pruneInterval
}

// A stoppedStart has the final record of a start, and the first fields of an Ack by its owner.
type stoppedStart struct {
	record *Record
	owner  *pb.AckRequest
}

// stopAll refuses new starts and stops the others.
func (s *starts) stopAll(ctx context.Context) ([]stoppedStart, error) {
	s.mu.Lock()
	s.disposed = true
	live := maps.Clone(s.live)
	s.mu.Unlock()
	var stopped []stoppedStart
	var group errgroup.Group
	group.SetLimit(cancelsAtOnce)
	ctx, unreachable := context.WithCancelCause(ctx)
	defer unreachable(nil)
	for st := range live {
		group.Go(func() error {
			record, err := st.calls.Cancel(ctx, st.id)
			if err == nil {
				s.mu.Lock()
				defer s.mu.Unlock()
				owner := &pb.AckRequest{Id: st.id, InstanceId: st.calls.instanceID, OwnerKey: st.ownerKey, OwnerEpoch: record.OwnerEpoch}
				stopped = append(stopped, stoppedStart{record, owner})
			}
			if err == nil || isGone(err) {
				return nil
			}
			if typed(err).Code == ErrUnavailable {
				unreachable(clientCause{err})
			}
			return err
		})
	}
	err := group.Wait()
	return stopped, err
}
