package guestwire

import (
	"context"
	"net/http"
	"net/url"

	"connectrpc.com/connect"
)

// A wireChooser lies beneath the generated clients, and finds each attempt its connection. Where that speaks HTTP/2, the
// call goes on through Connect to httpClient. Where it speaks frames, a framesCall takes the place of Connect's HTTP.
type wireChooser struct {
	// basePath goes before each method's path.
	basePath string
}

func newWireChooser(baseURL string) wireChooser {
	// ParseTarget has checked it.
	parsed, _ := url.Parse(baseURL)
	return wireChooser{parsed.EscapedPath()}
}

func (w wireChooser) WrapUnary(overHTTP connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (_ connect.AnyResponse, err error) {
		a := attemptOf(ctx)
		a.rules = rulesOf(request.Spec())
		// The schema decides only whether a unary call may be repeated. For a stream its reader decides, since that
		// knows how far the stream had come.
		a.retries.once = !a.rules.repeatable
		if a.session, err = a.channel.link.Acquire(ctx); err != nil {
			return nil, a.lost(err)
		}
		defer a.session.Release()
		if a.session.Frames == nil {
			response, err := overHTTP(ctx, request)
			a.answerBegan = a.status.Load() == http.StatusOK
			return response, err
		}
		call := newFramesCall(a, w.basePath, request.Spec())
		defer call.frames.Close()
		return a.response, call.exchange(request.Any(), a.response.Any())
	}
}

func (w wireChooser) WrapStreamingClient(overHTTP connect.StreamingClientFunc) connect.StreamingClientFunc {
	return func(ctx context.Context, spec connect.Spec) connect.StreamingClientConn {
		a := attemptOf(ctx)
		a.rules = rulesOf(spec)
		var err error
		if a.session, err = a.channel.link.Acquire(ctx); err != nil {
			return failedCall{withoutHTTP{spec}, a.lost(err)}
		}
		if a.session.Frames == nil {
			context.AfterFunc(ctx, a.session.Release)
			return overHTTP(ctx, spec)
		}
		call := newFramesCall(a, w.basePath, spec)
		context.AfterFunc(ctx, func() {
			call.frames.Close()
			a.session.Release()
		})
		return call
	}
}

func (wireChooser) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return next
}

// withoutHTTP is the part of a [connect.StreamingClientConn] that only HTTP has a use for. Nothing needs closing here: a
// request of one message ends with it, no call of the schema ends a longer one, and a call ends with its attempt.
type withoutHTTP struct{ spec connect.Spec }

func (w withoutHTTP) Spec() connect.Spec         { return w.spec }
func (withoutHTTP) Peer() connect.Peer           { return connect.Peer{} }
func (withoutHTTP) RequestHeader() http.Header   { return http.Header{} }
func (withoutHTTP) ResponseHeader() http.Header  { return nil }
func (withoutHTTP) ResponseTrailer() http.Header { return nil }
func (withoutHTTP) CloseRequest() error          { return nil }
func (withoutHTTP) CloseResponse() error         { return nil }

// A failedCall is a stream that found no connection.
type failedCall struct {
	withoutHTTP
	err error
}

func (c failedCall) Send(any) error    { return c.err }
func (c failedCall) Receive(any) error { return c.err }
