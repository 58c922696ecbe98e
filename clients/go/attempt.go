package guestwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/tables"
	"guestwire.example/guestwire/internal/transport"
)

const (
	// The most that a message may hold beside its data.
	maxRecordBytes  = 8 << 20
	maxErrorBytes   = 1 << 20
	maxMessageRunes = 8192
)

// An attempt is one try at a call. It is passed in its context through the generated client to the wire beneath. There
// it records what Connect's errors do not tell: whether the request left, and whether it was the connection or the
// backend that failed.
type attempt struct {
	ctx context.Context
	// fail ends the exchange. The first cause is the attempt's error.
	fail     context.CancelCauseFunc
	caller   context.Context
	channel  *channel
	retries  *retries
	token    string
	patience time.Duration
	overdue  *time.Timer
	unwatch  func() bool
	maxBytes int64
	session  *transport.Session
	rules    methodRules
	// answerBegan says of a unary call that the backend has begun to send a successful answer.
	answerBegan bool

	// For HTTP/2: read counts the bytes of the message that is being received.
	read   atomic.Int64
	status atomic.Int32

	// For frames: response is where a unary call's answer goes.
	response connect.AnyResponse
	// lent is the buffer that the last message's data lies in. The next message reuses it, unless it has been taken.
	lent []byte
}

type attemptKey struct{}

func attemptOf(ctx context.Context) *attempt { return ctx.Value(attemptKey{}).(*attempt) }

// begin makes an attempt. hold is how long the backend may wait before it answers, and dataBytes is how much a message
// may hold beside a record.
func (r *retries) begin(ctx context.Context, hold time.Duration, dataBytes int64) *attempt {
	ch := r.channel
	a := &attempt{caller: ctx, channel: ch, retries: r, token: *ch.token.Load(), patience: ch.patience(hold), maxBytes: maxRecordBytes + dataBytes}
	a.ctx, a.fail = context.WithCancelCause(context.WithValue(withoutDeadline{ctx}, attemptKey{}, a))
	a.unwatch = context.AfterFunc(ch.life, func() { a.fail(nil) })
	a.overdue = time.AfterFunc(a.patience, func() {
		a.fail(&Error{Code: ErrUnavailable, Message: fmt.Sprint("a call got no answer within ", a.patience), origin: fromOverdueCall})
	})
	r.begunAt = time.Now()
	return a
}

// withoutDeadline keeps Connect from sending the context's deadline to the backend, whose error would race with the
// context's own end.
type withoutDeadline struct{ context.Context }

func (withoutDeadline) Deadline() (time.Time, bool) { return time.Time{}, false }

func (a *attempt) end() {
	a.overdue.Stop()
	a.unwatch()
	a.fail(nil)
}

func (a *attempt) authorization() string {
	if a.token == "" {
		return ""
	}
	return "Bearer " + a.token
}

// heard restarts the attempt's time limit, since a part of the answer has arrived.
func (a *attempt) heard() { a.overdue.Reset(a.patience) }

func (a *attempt) lost(cause error) error {
	err := &Error{Code: ErrUnavailable, Message: cause.Error(), Err: cause}
	if _, permanent := errors.AsType[transport.PermanentError](cause); permanent {
		err.origin = fromDeadEnd
	}
	// Connect would take io.EOF for the orderly end of a stream.
	if errors.Is(cause, io.EOF) {
		err.Err = io.ErrUnexpectedEOF
	}
	a.fail(err)
	return err
}

// explain turns what Connect returned into an Error.
func (a *attempt) explain(err error) *Error {
	if a.caller.Err() != nil {
		return aborted(a.caller)
	}
	if a.channel.life.Err() != nil {
		return aborted(a.channel.life)
	}
	explained := a.classify(err)
	if explained.Code == ErrUnauthenticated && a.channel.adoptNewerToken(a.token) {
		return newError(ErrUnavailable, "its token was replaced during the call")
	}
	// A backend that does not know the method cannot name the missing capability, so the schema supplies it.
	if needed := a.rules.capability; explained.Code == ErrUnsupported && explained.Capability == "" && needed != "" && !a.channel.has(needed) {
		return lacking(needed)
	}
	return explained
}

func (a *attempt) classify(err error) *Error {
	if answer, ok := errors.AsType[*connect.Error](err); ok && connect.IsWireError(err) {
		return errorOfAnswer(answer)
	}
	if own, ok := errors.AsType[*Error](cmp.Or(context.Cause(a.ctx), err)); ok {
		return own
	}
	if status := int(a.status.Load()); status != 0 && status != http.StatusOK {
		code := cmp.Or(Code(tables.CodeOfHTTPStatus[status]), ErrProtocol)
		return newError(code, "the answer was HTTP %d, and not an agent's: check the target and any proxy", status)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return newError(ErrUnavailable, "a stream closed before its end")
	}
	return brokenReply("%.*s", maxMessageRunes, err.Error())
}

func errorOfAnswer(answer *connect.Error) *Error {
	detail := new(pb.ErrorDetail)
	for _, each := range answer.Details() {
		if each.Type() != string(detail.ProtoReflect().Descriptor().FullName()) {
			continue
		}
		if err := (codec{}).Unmarshal(each.Bytes(), detail); err != nil {
			return brokenReply("the detail of its error cannot be read (%.*s)", maxMessageRunes, answer.Message())
		}
		return errorOfStatus(answer.Code(), answer.Message(), detail)
	}
	return errorOfStatus(answer.Code(), answer.Message(), nil)
}

// errorOfStatus is the error with which the backend has ended a call. The detail may be nil.
func errorOfStatus(status connect.Code, message string, detail *pb.ErrorDetail) *Error {
	codes := tables.CodeOfRPCStatus
	if detail != nil {
		codes = tables.NewerCodeOfRPCStatus
	}
	fallback := cmp.Or(Code(codes[status]), ErrInternal)
	return errorOfDetail(detail, fmt.Sprintf("%.*s", maxMessageRunes, cmp.Or(message, status.String())), fallback)
}
