// This file answers Exec, which runs a program to its end and gives all of its output at once.
// Rules: 4.2, 8.13, 8.18.

package main

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// execResult is the answer to an Exec. It is kept with the record, so that a repeat gets the same one.
type execResult struct {
	answer *pb.ExecResponse
	room   uint64 // How many more bytes of output it may take.
}

func (service) Exec(ctx context.Context, exec *pb.ExecRequest) (*pb.ExecResponse, error) {
	request := asSpawn(exec)
	if err := cmp.Or(validateStart(request), validateExec(exec)); err != nil {
		return nil, err
	}
	request.AfterExit = cmp.Or(request.AfterExit, pb.AfterExit_AFTER_EXIT_LEAVE)
	request.TimeoutMs = cmp.Or(request.TimeoutMs, &limits.ExecTimeoutMs)

	mu.Lock()
	defer mu.Unlock()
	e, err := startOnce(ctx, request, exec)
	if err != nil {
		return nil, err
	}
	e.countOwnerPresent(ctx)
	if !e.await(ctx, e.final) {
		return nil, e.callOver()
	}
	e.endingSent(ctx)
	return e.result.answer, nil
}

// asSpawn converts an Exec's request to a SpawnRequest. Their common fields have the same numbers, so encoding one and
// decoding it as the other copies them.
func asSpawn(exec *pb.ExecRequest) *pb.SpawnRequest {
	exec.ProtoReflect().SetUnknown(nil) // An unknown field must not turn into one of Spawn's own.
	request := &pb.SpawnRequest{}
	encoded, _ := proto.Marshal(exec) // It was decoded a moment ago, so neither step can fail.
	proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(encoded, request)
	return request
}

// collect adds output to an Exec's result. Past the limit, it only counts the bytes, and stops the execution.
func (e *execution) collect(stream pb.OutputStream, data []byte) {
	answer := e.result.answer
	kept, cut := &answer.Stdout, &answer.StdoutCut
	if stream == pb.OutputStream_OUTPUT_STREAM_STDERR {
		kept, cut = &answer.Stderr, &answer.StderrCut
	}
	fits := min(uint64(len(data)), e.result.room)
	*kept = append(*kept, data[:fits]...)
	e.result.room -= fits
	if excess := uint64(len(data)) - fits; excess > 0 {
		*cut = &pb.Cut{Offset: uint64(len(*kept)), Bytes: (*cut).GetBytes() + excess}
		e.record.Truncated = true
		e.stop(pb.StopCause_STOP_CAUSE_OUTPUT_LIMIT, e.grace)
	}
}
