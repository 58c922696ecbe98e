package guestwire

import (
	"cmp"
	"errors"
	"io"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"guestwire.example/guestwire/internal/bulk"
	"guestwire.example/guestwire/internal/frames"
)

// A framesCall is an attempt on a session that speaks frames, as a [connect.StreamingClientConn].
type framesCall struct {
	withoutHTTP
	attempt *attempt
	frames  *frames.Call
}

func newFramesCall(a *attempt, basePath string, spec connect.Spec) framesCall {
	return framesCall{withoutHTTP{spec}, a, a.session.Frames.NewCall(a.ctx, frames.CallOptions{
		Path:            basePath + spec.Procedure,
		Authorization:   a.authorization(),
		MaxMessageBytes: a.maxBytes,
		MayLeave:        a.retries.markSent,
		OnProgress:      a.heard,
	})}
}

// exchange makes a unary call.
func (c framesCall) exchange(request, response any) error {
	if err := c.Send(request); err != nil && err != io.EOF {
		return err
	}
	err := c.Receive(response)
	c.attempt.answerBegan = err == nil || c.frames.InsideMessage()
	if err == io.EOF {
		return brokenReply("its answer has no message")
	} else if err != nil {
		return err
	}
	if _, err := c.frames.Receive(); err != io.EOF {
		return cmp.Or[error](c.explain(err), brokenReply("its answer has more than one message"))
	}
	return nil
}

func (c framesCall) Send(message any) error {
	// Connect sends nil to flush HTTP's headers. Frames have none, and the OPEN frame is written together with the
	// first message.
	if message == nil {
		return nil
	}
	data, err := codec{}.MarshalAppend(frames.NewMessage(proto.Size(message.(proto.Message))), message)
	if err != nil {
		return err
	}
	return c.explain(c.frames.Send(data, c.spec.StreamType&connect.StreamTypeClient == 0))
}

func (c framesCall) Receive(into any) error {
	a, message := c.attempt, into.(proto.Message)
	bulk.Recycle(a.takeLent())
	a.heard()
	data, err := c.frames.Receive()
	if err != nil {
		return c.explain(err)
	}
	if decodeInPlace(data, message) {
		a.lent = data
		return nil
	}
	defer bulk.Recycle(data)
	return decode(data, message)
}

// takeLent keeps the buffer of the last message's data from being reused. It is nil if the data has a buffer of its own.
func (a *attempt) takeLent() (buffer []byte) {
	buffer, a.lent = a.lent, nil
	return buffer
}

func (c framesCall) explain(err error) error {
	if err == nil || err == io.EOF {
		return err
	}
	if status, ok := errors.AsType[frames.StatusError](err); ok {
		return errorOfStatus(connect.Code(status.End.Status), status.End.Message, status.End.Detail)
	}
	if broken, ok := errors.AsType[frames.AnswerError](err); ok {
		return brokenReply("%s", broken)
	}
	if err == frames.ErrOpenTooLong {
		return invalid("Token", "is too long: %v", err)
	}
	return c.attempt.lost(err)
}
