package transport

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"guestwire.example/guestwire/internal/frames"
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
	ackFlag        = 1
)

// startHTTP2 gives the connection to net/http. first is what has been read of the peer's SETTINGS.
func (s *Session) startHTTP2(ctx context.Context, first []byte, silence time.Duration) (err error) {
	conn := &resumedConn{
		watchedConn:  s.conn,
		reader:       bufio.NewReaderSize(io.MultiReader(bytes.NewReader(first), s.conn), readBufferBytes),
		prefaceBytes: len(frames.HTTP2Preface),
	}
	transport := &http.Transport{
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return conn, nil },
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
	s.http, err = transport.NewClientConn(ctx, "http", "guestwire:80")
	return err
}

// A resumedConn lets net/http begin HTTP/2 on a connection where the offer has already begun it. So it drops the preface
// that net/http writes, and the peer's acknowledgement of the offer's SETTINGS, which net/http would not expect.
type resumedConn struct {
	*watchedConn
	// net/http alone would make two system calls for each frame.
	reader *bufio.Reader
	// prefaceBytes have yet to be dropped.
	prefaceBytes int
	ackDropped   bool
	// Until the acknowledgement is dropped, frameBytes is what is left of the frame that is being read.
	frameBytes int
}

func (c *resumedConn) Write(data []byte) (int, error) {
	dropped := min(len(data), c.prefaceBytes)
	c.prefaceBytes -= dropped
	n, err := c.watchedConn.Write(data[dropped:])
	return dropped + n, err
}

func (c *resumedConn) Read(data []byte) (n int, err error) {
	if c.ackDropped {
		n, err = c.reader.Read(data)
	} else {
		n, err = c.readBeforeAck(data)
	}
	if err != nil {
		// net/http keeps a dead connection until its timers have fired, so the large buffer is let go here.
		c.reader = bufio.NewReaderSize(c.watchedConn, 0)
	}
	return n, err
}

func (c *resumedConn) readBeforeAck(data []byte) (int, error) {
	if c.frameBytes == 0 {
		next, err := c.reader.Peek(frames.HeaderBytes)
		if err != nil {
			return 0, err
		}
		header := frames.ParseHeader(next)
		if c.ackDropped = header.Type == settingsFrame && header.Flags&ackFlag != 0 && header.Length == 0; c.ackDropped {
			c.reader.Discard(frames.HeaderBytes)
			return c.reader.Read(data)
		}
		c.frameBytes = frames.HeaderBytes + header.Length
	}
	n, err := c.reader.Read(data[:min(len(data), c.frameBytes)])
	c.frameBytes -= n
	return n, err
}

// pingAfter is 0, which sends no pings, for a silence that means no limit. net/http does not stop its ping timer when a
// connection ends, so it would keep every dead connection in memory for that long.
func pingAfter(silence time.Duration) time.Duration {
	if silence > 365*24*time.Hour {
		return 0
	}
	return silence / 2
}

// RoundTrip makes a call in HTTP/2. The end of the request's context closes the response.
func (s *Session) RoundTrip(request *http.Request) (*http.Response, error) {
	// The response's body may outlast the caller's own use of the session.
	s.users.Add(1)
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
