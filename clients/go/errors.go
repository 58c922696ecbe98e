package guestwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/spelling"
)

// A Code is the stable category of an [Error]. Test for one with [errors.Is].
type Code string

// The error codes, which are the same in every guestwire client.
const (
	ErrInvalidArgument  Code = "INVALID_ARGUMENT"  // The request is wrong, or exceeds a fixed limit.
	ErrInvalidState     Code = "INVALID_STATE"     // The call is not valid in the current state.
	ErrStartFailed      Code = "START_FAILED"      // The program never started.
	ErrIOFailed         Code = "IO_FAILED"         // A system call failed.
	ErrQuotaExceeded    Code = "QUOTA_EXCEEDED"    // The agent is at a limit, or the output did not fit.
	ErrTimedOut         Code = "TIMED_OUT"         // A deadline in the guest has passed.
	ErrAborted          Code = "ABORTED"           // The execution was cancelled, or the context is done.
	ErrInterrupted      Code = "INTERRUPTED"       // A restart or a restore lost the work, or a file changed while it was read.
	ErrNotFound         Code = "NOT_FOUND"         // There is no such execution or file.
	ErrAlreadyExists    Code = "ALREADY_EXISTS"    // The id was used for another command, or the file exists.
	ErrAlreadyAttached  Code = "ALREADY_ATTACHED"  // The execution has another owner.
	ErrExpired          Code = "EXPIRED"           // The record, or a part of the output, is no longer kept.
	ErrDisabled         Code = "DISABLED"          // The operator turned the capability off.
	ErrUnsupported      Code = "UNSUPPORTED"       // The backend lacks the capability.
	ErrUnauthenticated  Code = "UNAUTHENTICATED"   // The token is missing or wrong.
	ErrPermissionDenied Code = "PERMISSION_DENIED" // The caller or the chosen user may not do this.
	ErrUnavailable      Code = "UNAVAILABLE"       // The agent cannot be reached.
	ErrProtocol         Code = "PROTOCOL_ERROR"    // The peer broke the protocol's rules.
	ErrInternal         Code = "INTERNAL"          // A fault in the backend.
)

func (c Code) Error() string { return string(c) }

// Started says whether the program that an error is about was started. It is empty for other errors.
type Started string

// The values of Started. After StartedUnknown, look the execution up in [VM.Executions], or repeat the start with the
// same ID and InstanceID.
const (
	StartedNo      Started = "no"
	StartedYes     Started = "yes"
	StartedUnknown Started = "unknown"
)

// An Error says that a call could not be carried out, or that its program was stopped. Fields that do not apply are
// empty.
//
// [errors.Is] matches an Error against its [Code], and against the error of a context that ended the call. Where they
// apply, it also matches [fs.ErrNotExist], [fs.ErrExist], [fs.ErrPermission] and [exec.ErrNotFound].
type Error struct {
	Code Code
	// Message is for people. It names the cause and the remedy.
	Message     string
	ExecutionID string
	Started     Started
	// Field names the field at fault. If the backend raised the error, Field uses the schema's spelling, while Message
	// uses the name of the Go option.
	Field string
	// Limit names the limit that was exceeded, and LimitValue is its value.
	Limit      string
	LimitValue uint64
	// Step is where a start failed: "program", "cwd", "user", "limits" or "terminal".
	Step string
	// Errno is the name of a Linux error, such as "ENOENT", and Path is the file that it is about.
	Errno, Path string
	// Capability names the capability that the backend lacks.
	Capability string
	// Record is the final record of an execution that was stopped, or the record of one that did not become ready.
	Record *Record
	// LastOutput holds the last 4 KiB of output of a program that did not become ready.
	LastOutput []byte
	// Err is the underlying error on the host, if there is one.
	Err error

	origin origin
}

// An origin says where an error came from, which decides whether its call is retried.
type origin int

const (
	fromClient origin = iota
	fromBackend
	// fromOverdueCall means that the connection stayed up, but the call got no answer in time.
	fromOverdueCall
	// fromDeadEnd means that the connection failed in a way that waiting cannot cure.
	fromDeadEnd
)

func (e *Error) Error() string { return "guestwire: " + string(e.Code) + ": " + e.Message }

func (e *Error) Unwrap() error { return e.Err }

// Is implements the matching of [errors.Is].
func (e *Error) Is(target error) bool {
	switch target {
	case fs.ErrNotExist:
		return e.Errno == "ENOENT"
	case fs.ErrExist:
		return e.Errno == "EEXIST" || e.Errno == "ENOTEMPTY"
	case fs.ErrPermission:
		return e.Errno == "EACCES" || e.Errno == "EPERM"
	case exec.ErrNotFound:
		return e.Step == "program" && e.Errno == "ENOENT"
	}
	return target == e.Code
}

// An ExitError says that a program ended by itself, with a non-zero code or by a signal.
type ExitError struct {
	*Record
	// Stderr holds the program's stderr. [Cmd.Output] sets it, unless the Cmd had its own Stderr.
	Stderr []byte
}

func (e *ExitError) Error() string { return e.Exit.String() }

func newError(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(field, format string, args ...any) *Error {
	err := newError(ErrInvalidArgument, "%s %s", field, fmt.Sprintf(format, args...))
	err.Field = field
	return err
}

func brokenReply(format string, args ...any) *Error {
	return newError(ErrProtocol, "the backend broke the protocol: "+format, args...)
}

// about returns a copy of e that names an execution. It copies because several callers may share one error.
func (e *Error) about(id string, started Started) *Error {
	copied := *e
	copied.ExecutionID, copied.Started = id, started
	return &copied
}

// typed returns err as an *Error. An error of another type is wrapped as ErrInternal.
func typed(err error) *Error {
	if found, ok := errors.AsType[*Error](err); ok {
		return found
	}
	return &Error{Code: ErrInternal, Message: err.Error(), Err: err}
}

// A clientCause is the cause that this package gives when it cancels a context itself. Calls under that context fail
// with the wrapped error instead of ErrAborted.
type clientCause struct{ error }

// aborted returns the error for a call whose context is done.
func aborted(ctx context.Context) *Error {
	cause := context.Cause(ctx)
	if own, ok := cause.(clientCause); ok {
		return typed(own.error)
	}
	err := &Error{Code: ErrAborted, Message: cause.Error(), Err: cause}
	if !errors.Is(cause, ctx.Err()) {
		err.Err = errors.Join(ctx.Err(), cause)
	}
	return err
}

// isGone reports whether the backend no longer has the execution, which then needs no stopping.
func isGone(err error) bool {
	return errors.Is(err, ErrNotFound) || errors.Is(err, ErrExpired) || errors.Is(err, ErrInterrupted)
}

// isMissing reports whether the guest has nothing at a path.
func isMissing(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && (failure.Errno == "ENOENT" || failure.Errno == "ENOTDIR")
}

func errorOfDetail(detail *pb.ErrorDetail, message string, fallback Code) *Error {
	err := &Error{
		Code:        Code(strings.ToUpper(enumName(pb.ErrorCode_name, int32(detail.GetCode()), "ERROR_CODE_"))),
		Message:     spelling.Respell(message, detail.GetField()),
		ExecutionID: detail.GetExecutionId(),
		Started:     Started(enumNameOrUnknown(pb.Started_name, int32(detail.GetStarted()), "STARTED_")),
		Field:       detail.GetField(),
		Limit:       detail.GetLimit(),
		LimitValue:  detail.GetLimitValue(),
		Step:        enumName(pb.StartStep_name, int32(detail.GetStep()), "START_STEP_"),
		Errno:       detail.GetErrno(),
		Path:        detail.GetPath(),
		Capability:  detail.GetCapability(),
		origin:      fromBackend,
	}
	if err.Code == "" {
		err.Code = fallback
	}
	return err
}

// enumName gives a value's name in lower case, or "" for one that is unspecified or unknown.
func enumName(names map[int32]string, value int32, prefix string) string {
	if value == 0 {
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(names[value], prefix))
}

// enumNameOrUnknown is like enumName, but calls a value from a newer backend "unknown".
func enumNameOrUnknown(names map[int32]string, value int32, prefix string) string {
	if value == 0 {
		return ""
	}
	return cmp.Or(enumName(names, value, prefix), "unknown")
}
