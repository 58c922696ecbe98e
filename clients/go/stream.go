package guestwire

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"connectrpc.com/connect"
)

const streamEndWait = time.Second

// A stream is an attempt at a call with many responses. Its end must be called.
type stream[Request, Response any] struct {
	*attempt
	receive func() (*Response, error)
	// duplex is nil unless the call takes many requests too.
	duplex  *connect.BidiStreamForClientSimple[Request, Response]
	sending sync.Mutex
}

func openStream[Request, Response any](
	a *attempt,
	method func(context.Context, *Request) (*connect.ServerStreamForClient[Response], error),
	request *Request,
) *stream[Request, Response] {
	responses, err := method(a.ctx, request)
	return &stream[Request, Response]{attempt: a, receive: func() (*Response, error) {
		if err != nil {
			return nil, err
		}
		if responses.Receive() {
			return responses.Msg(), nil
		}
		return nil, responses.Err()
	}}
}

func openDuplex[Request, Response any](
	a *attempt,
	method func(context.Context) (*connect.BidiStreamForClientSimple[Request, Response], error),
	first *Request,
) *stream[Request, Response] {
	duplex, err := method(a.ctx)
	if err == nil {
		// io.EOF means that the call is over, and the response says why.
		if err = duplex.Send(first); errors.Is(err, io.EOF) {
			err = nil
		}
	}
	return &stream[Request, Response]{attempt: a, duplex: duplex, receive: func() (*Response, error) {
		if err != nil {
			return nil, err
		}
		message, err := duplex.Receive()
		if errors.Is(err, io.EOF) {
			return nil, nil
		}
		return message, err
	}}
}

// next returns neither a message nor an error when the call has ended with success. The time limit runs only while it
// waits. The message's data is valid until the following call of next, or for ever after takeLent.
func (s *stream[Request, Response]) next() (*Response, error) {
	s.read.Store(0)
	message, err := s.receive()
	s.overdue.Stop()
	if err != nil {
		return nil, s.explain(err)
	}
	return message, nil
}

// send returns no error, because next fails for the same reason and reports that.
func (s *stream[Request, Response]) send(request *Request) (ok bool) {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.duplex.Send(request) == nil
}

// awaitEnd waits for the backend to end the call after its last message. Leaving sooner would reset the call, and an
// HTTP/2 server allows only a limited rate of resets.
func (s *stream[Request, Response]) awaitEnd() {
	defer time.AfterFunc(streamEndWait, s.end).Stop()
	s.next()
}
