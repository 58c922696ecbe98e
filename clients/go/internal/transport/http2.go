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
	// An unread stream buffers this much, which also counts against the connection's window. So that window is as large
	// as HTTP/2 allows, and a thousand unread streams cannot starve the others.
	streamWindowBytes     = 2_000_000
	connectionWindowBytes = math.MaxInt32 - 65535
	maxFrameBytes         = 256 << 10
	readBufferBytes       = 128 << 10
	maxHeaderBytes        = 64 << 10
	// A Node server closes a connection that sends over 1,000 stream resets in a burst, or 33 a second after that.
	resetBurst     = 300
	resetInterval  = time.Second / 30
	requestEndWait = time.Second
	settingsFrame  = 4
	ackFlag        = 1
)

// startHTTP2 hands the connection to net/http. first holds the bytes of the peer's SETTINGS that were already read.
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
	// If there is TLS, the connection already includes it, so net/http speaks plain HTTP/2.
	transport.Protocols.SetUnencryptedHTTP2(true)
	s.http, err = transport.NewClientConn(ctx, "http", "guestwire:80")
	return err
}

// A resumedConn lets net/http start HTTP/2 on a connection where the offer of frames has already started it. It drops
// the preface that net/http writes, and the peer's acknowledgement of the offer's SETTINGS, which net/http would not
// expect.
type resumedConn struct {
	*watchedConn
	// reader buffers the reads, since net/http would otherwise make two system calls for each frame.
	reader *bufio.Reader
	// prefaceBytes is how many bytes of net/http's preface remain to be dropped.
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
		// net/http keeps a dead connection until its timers have fired, so release the large buffer now.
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

// pingAfter returns net/http's ping interval. It is 0, which turns pings off, if silence is in effect unlimited:
// net/http does not stop its ping timer when a connection ends, so every dead connection would stay in memory.
func pingAfter(silence time.Duration) time.Duration {
	if silence > 365*24*time.Hour {
		return 0
	}
	return silence / 2
}

// RoundTrip makes a call over HTTP/2. The response is closed when the request's context ends.
func (s *Session) RoundTrip(request *http.Request) (*http.Response, error) {
	// Take another reference, since the response's body may outlive the caller's own use of the session.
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

// resetDebt returns how long to wait before opening another call, in order to stay under the peer's limit on resets.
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
			// Closing before the end of the request has been written would needlessly reset a finished call.
			select {
			case <-b.requestEnded:
			case <-time.After(requestEndWait):
			}
		}
		b.source.Close()
		b.session.Release()
	})
}
