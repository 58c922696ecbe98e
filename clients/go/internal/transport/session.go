package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"guestwire.example/guestwire/internal/frames"
)

var (
	errNotHTTP2      = errors.New("what answers there does not speak HTTP/2, so it is not an agent")
	errHungUp        = errors.New("the connection was closed")
	errClosedByHTTP2 = errors.New("the connection was closed after a failure of HTTP/2")
)

// A Session is one connection, in frames or in HTTP/2.
type Session struct {
	// Frames is nil if the backend has answered in HTTP/2. Calls then go through RoundTrip.
	Frames *frames.Conn

	conn *watchedConn
	http *http.ClientConn
	// users is a reference count: one for each call, and one for the Link while this is its current session.
	users atomic.Int64

	mu sync.Mutex
	// resetsPaidAt is when the HTTP/2 peer's rate limit will have recovered from the resets so far.
	resetsPaidAt time.Time
}

func newSession(conn net.Conn) *Session {
	session := &Session{conn: &watchedConn{Conn: conn}}
	session.conn.life, session.conn.endLife = context.WithCancelCause(context.Background())
	session.users.Store(1)
	return session
}

// greet offers frames, and continues in whichever protocol the peer answers with.
func (s *Session) greet(ctx context.Context, silence time.Duration) (err error) {
	defer context.AfterFunc(ctx, func() { s.conn.fail(context.Cause(ctx)) })()
	first := make([]byte, frames.HeaderBytes)
	if _, err = io.WriteString(s.conn, frames.Offer); err == nil {
		_, err = io.ReadFull(s.conn, first)
	}
	switch header := frames.ParseHeader(first); {
	case err != nil:
	case header.IsGreeting():
		s.Frames, err = frames.Start(s.conn.life, s.conn.fail, s.conn, header, silence)
	case header.Type == settingsFrame:
		err = s.startHTTP2(ctx, first, silence)
	default:
		err = errNotHTTP2
	}
	if err != nil {
		return s.explain(err)
	}
	return nil
}

// takesAnotherCall reports whether a new call should use this session. It should not if the session has failed, is at
// its limit of calls or resets, or is running out of call numbers.
func (s *Session) takesAnotherCall() bool {
	if s.Frames == nil {
		return s.http.Available() > 0 && s.resetDebt() <= 0
	}
	return s.err() == nil && s.users.Load() <= int64(s.Frames.MaxCalls()) && !s.Frames.Aged()
}

// err says why the connection has ended, if it has.
func (s *Session) err() error {
	if s.Frames != nil {
		return context.Cause(s.conn.life)
	}
	if err := s.http.Err(); err != nil {
		return s.explain(err)
	}
	return nil
}

// Release drops one reference to the session, and closes it when the last one is dropped.
func (s *Session) Release() {
	if s.users.Add(-1) == 0 {
		s.close()
	}
}

func (s *Session) close() {
	s.conn.fail(errors.New("the connection was closed by this client"))
}

// gone is closed when the connection, and any program behind it, has ended.
func (s *Session) gone() <-chan struct{} {
	if program, ok := s.conn.Conn.(*program); ok {
		return program.exited
	}
	return s.conn.life.Done()
}

// explain returns the connection's own failure if it has one, which says more than the protocol error that followed.
func (s *Session) explain(err error) error {
	if failure := context.Cause(s.conn.life); failure != nil && failure != errClosedByHTTP2 {
		return failure
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errHungUp
	}
	return err
}

// A watchedConn closes itself at its first failure, and records that failure as the cause of its life context.
type watchedConn struct {
	net.Conn
	life    context.Context
	endLife context.CancelCauseFunc
	failed  atomic.Bool
}

func (c *watchedConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if err != nil {
		c.fail(err)
	}
	return n, err
}

func (c *watchedConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	if err != nil {
		c.fail(err)
	}
	return n, err
}

func (c *watchedConn) Close() error {
	c.fail(errClosedByHTTP2)
	return nil
}

func (c *watchedConn) fail(err error) {
	// Replace io.EOF, which a call would mistake for the orderly end of its answer.
	if errors.Is(err, io.EOF) {
		err = errHungUp
	}
	if c.endLife(err); c.failed.Swap(true) {
		return
	}
	// Close the socket under TLS directly. TLS would first send close_notify, which can block on a dead peer.
	if secure, ok := c.Conn.(*tls.Conn); ok {
		secure.NetConn().Close()
	} else {
		c.Conn.Close()
	}
}
