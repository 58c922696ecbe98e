package guestwire

import (
	"errors"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// Whatever bytes a backend sends as an ExecResponse, decoding must give a protocol error or a result with a valid
// ending.
func FuzzExecResponse(f *testing.F) {
	for _, record := range []*pb.Execution{
		nil,
		{Status: pb.Status_STATUS_EXITED, Exit: &pb.Exit{Kind: &pb.Exit_Code{Code: 3}}, OutputBytes: 3},
		{Status: pb.Status_STATUS_TIMED_OUT, Killed: []*pb.ProcessInfo{{Pid: 1}}, Labels: map[string]string{"a": "b"}},
		{Status: pb.Status_STATUS_FAILED, Input: &pb.InputState{Offset: 1}, Terminal: &pb.TerminalSize{}},
	} {
		data, _ := proto.Marshal(&pb.ExecResponse{Record: record, Stdout: []byte("abc")})
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		response := new(pb.ExecResponse)
		if cost := decodedBytes(data, response.ProtoReflect().Descriptor()); cost > int64(len(data))*maxDecodedBytes/harmlessBytes {
			t.Fatalf("%d bytes cost %d, so a message that is taken for harmless may not be", len(data), cost)
		}
		var result *Result
		err := codec{}.Unmarshal(data, response)
		if err == nil {
			result, err = toResult(response)
		}
		if err != nil {
			if !errors.Is(err, ErrProtocol) {
				t.Fatal(err)
			}
			return
		}
		code, exited := result.Exit.Code()
		signal, _ := result.Exit.Signal()
		ended := result.Status == StatusExited
		if (ended && exited == signal.valid()) || (errorOfEnding(result.Record, nil) == nil) != (ended && exited && code == 0) {
			t.Errorf("%x is %s with %v", data, result.Status, result.Exit)
		}
	})
}
