// This file makes errors, each with its ErrorDetail and under its RPC status.
// Rules: 1.12, 2.1 to 2.4, 14.1.
//
// The checks return nil when all is well, so cmp.Or over a list of them gives the first fault.

package main

import (
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

var rpcStatus = map[pb.ErrorCode]connect.Code{
	pb.ErrorCode_ERROR_CODE_INVALID_ARGUMENT: connect.CodeInvalidArgument,
	pb.ErrorCode_ERROR_CODE_INVALID_STATE:    connect.CodeFailedPrecondition,
	pb.ErrorCode_ERROR_CODE_START_FAILED:     connect.CodeFailedPrecondition,
	pb.ErrorCode_ERROR_CODE_QUOTA_EXCEEDED:   connect.CodeResourceExhausted,
	pb.ErrorCode_ERROR_CODE_TIMED_OUT:        connect.CodeDeadlineExceeded,
	pb.ErrorCode_ERROR_CODE_ABORTED:          connect.CodeAborted,
	pb.ErrorCode_ERROR_CODE_INTERRUPTED:      connect.CodeDataLoss,
	pb.ErrorCode_ERROR_CODE_NOT_FOUND:        connect.CodeNotFound,
	pb.ErrorCode_ERROR_CODE_ALREADY_EXISTS:   connect.CodeAlreadyExists,
	pb.ErrorCode_ERROR_CODE_ALREADY_ATTACHED: connect.CodeFailedPrecondition,
	pb.ErrorCode_ERROR_CODE_EXPIRED:          connect.CodeNotFound,
	pb.ErrorCode_ERROR_CODE_UNSUPPORTED:      connect.CodeUnimplemented,
	pb.ErrorCode_ERROR_CODE_UNAUTHENTICATED:  connect.CodeUnauthenticated,
	pb.ErrorCode_ERROR_CODE_UNAVAILABLE:      connect.CodeUnavailable,
}

func fail(detail *pb.ErrorDetail, format string, args ...any) error {
	err := connect.NewError(rpcStatus[detail.Code], fmt.Errorf(format, args...))
	if packed, packErr := connect.NewErrorDetail(detail); packErr == nil {
		err.AddDetail(packed)
	}
	return err
}

// failAbout makes an error about the execution with this id.
func failAbout(id string, started pb.Started, code pb.ErrorCode, message string) error {
	return fail(&pb.ErrorDetail{Code: code, ExecutionId: id, Started: started}, "execution %s: %s", id, message)
}

func (e *execution) fail(code pb.ErrorCode, message string) error {
	return failAbout(e.record.Id, e.started(), code, message)
}

// callOver is the error for a call whose own deadline has passed. If the caller has left instead, nobody receives it.
func (e *execution) callOver() error {
	return e.fail(pb.ErrorCode_ERROR_CODE_TIMED_OUT, "the call's deadline has passed")
}

func noRoom(id string, started pb.Started, limit string, value uint64) error {
	detail := &pb.ErrorDetail{
		Code: pb.ErrorCode_ERROR_CODE_QUOTA_EXCEEDED, ExecutionId: id, Started: started, Limit: limit, LimitValue: &value,
	}
	return fail(detail, "there is no room within %s (%d): try again later", limit, value)
}

// require checks a field's form.
func require(ok bool, field, demand string) error {
	if ok {
		return nil
	}
	return fail(&pb.ErrorDetail{Code: pb.ErrorCode_ERROR_CODE_INVALID_ARGUMENT, Field: field}, "%s must %s", field, demand)
}

// atMost checks a field's size or value against one of the limits.
func atMost[N int | uint32 | uint64](value N, field, limit string, maximum uint32) error {
	if uint64(value) <= uint64(maximum) {
		return nil
	}
	detail := &pb.ErrorDetail{
		Code: pb.ErrorCode_ERROR_CODE_INVALID_ARGUMENT, Field: field, Limit: limit, LimitValue: new(uint64(maximum)),
	}
	return fail(detail, "%s comes to %d, and %s is %d", field, value, limit, maximum)
}

// needs checks that a capability is declared, if the request uses it.
func needs(capability string, used bool) error {
	if !used || slices.Contains(capabilities, capability) {
		return nil
	}
	detail := &pb.ErrorDetail{Code: pb.ErrorCode_ERROR_CODE_UNSUPPORTED, Capability: capability}
	return fail(detail, "this backend lacks the capability %q", capability)
}

// validText makes a name from the kernel fit for a string field. Protobuf refuses to send one that is not UTF-8.
func validText(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }
