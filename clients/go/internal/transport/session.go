package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// An unread stream holds this much, and keeps it from the connection's window. That is as large as
	// HTTP/2 allows, so that a thousand unread streams starve no other.
	streamWindowBytes     = 2_000_000
	connectionWindowBytes = math.MaxInt32 - 65535
	maxFrameBytes         = 256 << 10
	readBufferBytes       = 128 << 10
	maxHeaderBytes        = 64 << 10
	// A Node server ends a connection that passes 1,000 resets in a burst or 33 a second after that.
	resetBurst     = 300
	resetInterval  = time.Second / 30
	requestEndWait = time.Second
	settingsFrame  = 4
)

var (
	errNotHTTP2 = errors.New("what answers there does not speak HTTP/2, so it is not an agent")
	errHungUp   = errors.New("the connection was closed")
)

// A Session is one HTTP/2 connection.
type Session struct {
	conn *watchedConn
	http *http.ClientConn
	// users counts the calls, and the link while this is its current session.
	users atomic.Int64

	mu sync.Mutex
	// resetsPaidAt is when the peer will have forgotten the resets so far.
	resetsPaidAt time.Time
}

func newSession(conn net.Conn) *Session {
	session := &Session{conn: &watchedConn{
		Conn:    conn,
		reader:  bufio.NewReaderSize(conn, readBufferBytes),
		greeted: make(chan struct{}),
		closed:  make(chan struct{}),
	}}
	session.users.Store(1)
	return session
}

// greet returns when the peer has shown that it speaks HTTP/2.
func (s *Session) greet(ctx context.Context, silence time.Duration) (err error) {
	defer context.AfterFunc(ctx, func() { s.conn.fail(context.Cause(ctx)) })()
	transport := &http.Transport{
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return s.conn, nil },
		Protocols:              new(http.Protocols),
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaderBytes,
		HTTP2: &http.HTTP2Config{
			StrictMaxConcurrentRequests:   true,
			MaxReadFrameSize:              maxFrameBytes,
			MaxReceiveBufferPerStream:     streamWindowBytes,
			MaxReceiveBufferPerConnection: connectionWindowBytes,
			SendPingTimeout:               pingAfter(silence),
			PingTimeout:                   silence / 2,
		},
	}
	// Any TLS lies beneath the connection.
	transport.Protocols.SetUnencryptedHTTP2(true)
	if s.http, err = transport.NewClientConn(ctx, "http", "guestwire:80"); err != nil {
		return s.explain(err)
	}
	select {
	case <-s.conn.greeted:
		return nil
	case <-s.conn.closed:
		// net/http gives up on its ping at the same time as the context ends, and only the context says why.
		if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
			<-ctx.Done()
			return context.Cause(ctx)
		}
		return s.explain(errHungUp)
	}
}

// pingAfter is 0, which sends no pings, for a silence that means no limit. net/http does not stop its ping timer when a
// connection ends, so it would keep every dead connection in memory for that long.
func pingAfter(silence time.Duration) time.Duration {
	if silence > 365*24*time.Hour {
		return 0
	}
	return silence / 2
}

// RoundTrip makes the call that the session was acquired for. The end of the request's context closes the response.
func (s *Session) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	body := &responseBody{session: s}
	if request.ContentLength < 0 {
		body.requestEnded = make(chan struct{})
		wrote := func(httptrace.WroteRequestInfo) { close(body.requestEnded) }
		request = request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: wrote}))
	}
	response, err := s.http.RoundTrip(request)
	if err != nil {
		s.countReset()
		s.Release()
		return nil, s.explain(err)
	}
	body.source, response.Body = response.Body, body
	// net/http does not watch the context while it waits for more of a request's body.
	stop := context.AfterFunc(ctx, body.close)
	body.stopWatching = stop
	return response, nil
}

// Release ends one use of the session. The last closes it.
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
	return s.conn.closed
}

// explain prefers the connection's own failure to what HTTP/2 made of it.
func (s *Session) explain(err error) error {
	if failure := s.conn.failure.Load(); failure != nil && *failure != nil {
		return *failure
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errHungUp
	}
	return err
}

func (s *Session) countReset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); s.resetsPaidAt.Before(now) {
		s.resetsPaidAt = now
	}
	s.resetsPaidAt = s.resetsPaidAt.Add(resetInterval)
}

// resetDebt is how long to wait before opening a call that might be reset too.
func (s *Session) resetDebt() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(time.Until(s.resetsPaidAt), 0) - resetBurst*resetInterval
}

type responseBody struct {
	session      *Session
	source       io.ReadCloser
	requestEnded chan struct{}
	stopWatching func() bool
	whole        atomic.Bool
	closing      sync.Once
}

func (b *responseBody) Read(data []byte) (int, error) {
	n, err := b.source.Read(data)
	if err == io.EOF {
		b.whole.Store(true)
	} else if err != nil {
		err = b.session.explain(err)
	}
	return n, err
}

func (b *responseBody) Close() error {
	b.stopWatching()
	b.close()
	return nil
}

func (b *responseBody) close() {
	b.closing.Do(func() {
		if !b.whole.Load() {
			b.session.countReset()
		} else if b.requestEnded != nil {
			// Closing before the request's end is written would reset a call that is over.
			select {
			case <-b.requestEnded:
			case <-time.After(requestEndWait):
			}
		}
		b.source.Close()
		b.session.Release()
	})
}

// A watchedConn checks the peer's first frame, and remembers why the connection ended.
type watchedConn struct {
	net.Conn
	// net/http alone would make two system calls for each frame.
	reader  *bufio.Reader
	read    int
	greeted chan struct{}
	closed  chan struct{}
	// failure holds nil if HTTP/2 closed the connection for a reason of its own.
	failure atomic.Pointer[error]
}

func (c *watchedConn) Read(data []byte) (int, error) {
	n, err := c.reader.Read(data)
	if err != nil {
		// net/http keeps a dead connection until its timers have fired, so the large buffer is let go here.
		c.reader = bufio.NewReaderSize(c.Conn, 0)
	}
	// A frame's fourth byte is its type.
	if at := 3 - c.read; at >= 0 {
		if c.read += n; at < n && data[at] == settingsFrame {
			close(c.greeted)
		} else if at < n {
			n, err = 0, errNotHTTP2
		}
	}
	if err == io.EOF {
		c.fail(errHungUp)
	} else if err != nil {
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
	c.fail(nil)
	return nil
}

func (c *watchedConn) fail(err error) {
	if !c.failure.CompareAndSwap(nil, &err) {
		return
	}
	// TLS would first send its farewell, which a dead peer never takes.
	if secure, ok := c.Conn.(*tls.Conn); ok {
		secure.NetConn().Close()
	} else {
		c.Conn.Close()
	}
	close(c.closed)
}
