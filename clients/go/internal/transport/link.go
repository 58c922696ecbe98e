package transport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

var errClosed = PermanentError{errors.New("the client was closed")}

// A Link keeps one connection to a backend, and dials again when a call finds it gone.
type Link struct {
	// Private is set if the agent belongs to this one connection, so that dialling again would start a different agent.
	Private atomic.Bool

	dial    func(context.Context) (net.Conn, error)
	silence time.Duration
	// turn is a lock that a context can stop waiting for. It is held while choosing a session, so calls share one dial.
	turn    chan struct{}
	current *Session

	mu       sync.Mutex
	sessions map[*Session]bool
	closed   bool
}

// NewLink returns a Link that dials at its first use. A dial or a connection that is silent for that long is dead.
func NewLink(dial func(context.Context) (net.Conn, error), silence time.Duration) *Link {
	return &Link{dial: dial, silence: silence, turn: make(chan struct{}, 1), sessions: map[*Session]bool{}}
}

// Acquire returns a session for one call, which must be given back with Release.
func (l *Link) Acquire(ctx context.Context) (*Session, error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if l.current != nil && l.Private.Load() {
		return l.stayWith(ctx, l.current)
	}
	if l.current == nil || !l.current.takesAnotherCall() {
		if l.current != nil {
			l.current.Release()
		}
		var err error
		if l.current, err = l.connect(ctx); err != nil {
			return nil, err
		}
	}
	l.current.users.Add(1)
	return l.current, nil
}

func (l *Link) stayWith(ctx context.Context, session *Session) (*Session, error) {
	if err := session.err(); err != nil {
		return nil, permanent("its private agent is gone (%w)", err)
	}
	if debt := session.resetDebt(); debt > 0 {
		select {
		case <-time.After(debt):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	session.users.Add(1)
	return session, nil
}

func (l *Link) connect(ctx context.Context) (*Session, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, l.silence, fmt.Errorf("it did not answer within %v", l.silence))
	defer cancel()
	conn, err := l.dial(ctx)
	if err != nil {
		return nil, err
	}
	session := newSession(conn)
	if !l.track(session) {
		session.close()
		return nil, errClosed
	}
	if err := session.greet(ctx, l.silence); err != nil {
		session.close()
		return nil, err
	}
	return session, nil
}

func (l *Link) track(session *Session) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.sessions, func(old *Session, _ bool) bool {
		select {
		case <-old.gone():
			return true
		default:
			return false
		}
	})
	l.sessions[session] = true
	return !l.closed
}

// Close ends every call, and returns once any program that was run for the target has ended.
func (l *Link) Close() {
	l.mu.Lock()
	l.closed = true
	sessions := slices.Collect(maps.Keys(l.sessions))
	l.mu.Unlock()
	for _, session := range sessions {
		session.close()
	}
	// Bound the wait, since our signals may not reach a program that runs as another user.
	limit := time.After(exitWait + 2*killWait)
	for _, session := range sessions {
		select {
		case <-session.gone():
		case <-limit:
			return
		}
	}
}
