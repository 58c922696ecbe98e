package guestwire_test

// The client must not trust the guest. The fake backends in this file answer Info properly over HTTP/2, and then
// misbehave. Backends that break the rules of guestwire's frames are in wire_frames_test.go.

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"guestwire.example/guestwire"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

var (
	running = &pb.Execution{Id: "a", Status: pb.Status_STATUS_RUNNING, OwnerEpoch: 1}
	exited  = &pb.Execution{Id: "a", Status: pb.Status_STATUS_EXITED, Exit: &pb.Exit{Kind: &pb.Exit_Code{}}}
	opening = recordEvent(running)
)

type answer func(w http.ResponseWriter, r *http.Request)

func backend(t *testing.T, config guestwire.Config, misbehave answer) *guestwire.VM {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		switch path.Base(r.URL.Path) {
		case "Info":
			says(&pb.InfoResponse{Capabilities: []string{"exec", "attach", "resume"}})(w, r)
		case "Ack", "AbortWrite":
		default:
			misbehave(w, r)
		}
	}))
	server.Config.Protocols = h2c()
	server.Start()
	t.Cleanup(server.Close)
	vm := must(config.Connect(t.Context(), server.URL))
	t.Cleanup(func() { vm.Close() })
	return vm
}

func sends(parts ...[]byte) answer {
	return func(w http.ResponseWriter, _ *http.Request) { w.Write(slices.Concat(parts...)) }
}

func says(message proto.Message) answer { return sends(must(proto.Marshal(message))) }

func floods(status int, start []byte) answer {
	return func(w http.ResponseWriter, _ *http.Request) {
		if status != http.StatusOK {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
		}
		for _, err := w.Write(start); err == nil; _, err = w.Write(make([]byte, 1<<20)) {
		}
	}
}

func envelope(flags byte, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(data))), data...)
}

func framed(message proto.Message) []byte { return envelope(0, must(proto.Marshal(message))) }

func recordEvent(record *pb.Execution) []byte {
	return framed(&pb.Event{Kind: &pb.Event_Record{Record: record}})
}

func endEvent(record *pb.Execution) []byte {
	return framed(&pb.Event{Kind: &pb.Event_End{End: record}})
}

func outputEvent(cursor uint64, data string) []byte {
	return framed(&pb.Event{Kind: &pb.Event_Output{Output: &pb.Output{Stream: 1, Cursor: cursor, Data: []byte(data)}}})
}

func changed(record *pb.Execution, change *pb.Execution) *pb.Execution {
	record = proto.CloneOf(record)
	proto.Merge(record, change)
	return record
}

func named(t *testing.T, vm *guestwire.VM) *guestwire.Cmd {
	cmd := vm.Command(t.Context(), "true")
	cmd.ID = "a"
	return cmd
}

func TestABrokenAnswerToExecIsRefused(t *testing.T) {
	result := func(record *pb.Execution) answer { return says(&pb.ExecResponse{Record: record}) }
	manyProcesses := bytes.Repeat([]byte{0xd2, 0x01, 0}, 1<<20)
	for words, misbehave := range map[string]answer{
		"limit of 9437184":   floods(200, nil),
		"limit of 1048576":   floods(500, nil),
		"cannot be read":     sends(bytes.Repeat([]byte{0xff}, 99)),
		"too many fields":    sends(binary.AppendUvarint([]byte{0x0a}, uint64(len(manyProcesses))), manyProcesses),
		"text/html":          func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Type", "text/html") },
		"gzip":               func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Encoding", "gzip") },
		"HTTP 302":           func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) },
		"no record":          result(nil),
		"has no exit":        result(&pb.Execution{Status: pb.Status_STATUS_EXITED}),
		"0 to 255":           result(changed(exited, &pb.Execution{Exit: &pb.Exit{Kind: &pb.Exit_Code{Code: 256}}})),
		"status was running": result(running),
		"no status":          result(&pb.Execution{Id: "a"}),
		"0 of 3 bytes":       result(changed(exited, &pb.Execution{OutputBytes: 3})),
		"out of range":       result(changed(exited, &pb.Execution{OutputBytes: 1 << 63})),
	} {
		t.Run(words, func(t *testing.T) {
			err := fails(t, errorOf(named(t, backend(t, guestwire.Config{}, misbehave)).Output()), guestwire.ErrProtocol, words)
			equal(t, []any{err.ExecutionID, err.Started}, []any{"a", guestwire.StartedUnknown})
		})
	}
}

func TestThePartOfAnAnswerBeforeACutIsNotAllOfIt(t *testing.T) {
	var calls atomic.Int32
	vm := backend(t, guestwire.Config{}, func(w http.ResponseWriter, r *http.Request) {
		says(&pb.ExecResponse{Record: exited})(w, r)
		if w.(http.Flusher).Flush(); calls.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		says(&pb.ExecResponse{Stdout: []byte("whole")})(w, r)
	})
	equal(t, string(must(named(t, vm).Output())), "whole")
}

func TestABrokenStreamIsRefused(t *testing.T) {
	for words, misbehave := range map[string]answer{
		"over the limit":     floods(200, append(slices.Clone(opening), 0, 255, 255, 255, 255)),
		"compress":           sends(opening, envelope(1, []byte("x"))),
		"cursor 0 was next":  sends(opening, outputEvent(5, "abc")),
		"cursor 3 was next":  sends(opening, outputEvent(3, "abc"), outputEvent(3, "abc")),
		"0 bytes of output":  sends(opening, outputEvent(0, "")),
		"cursor 0 of 9":      sends(opening, endEvent(changed(exited, &pb.Execution{OutputBytes: 9}))),
		"status was running": sends(opening, endEvent(running)),
		"at the beginning":   sends(outputEvent(3, "abc")),
		"one record":         sends(opening, opening),
		"another execution":  sends(recordEvent(changed(running, &pb.Execution{Id: "b"}))),
	} {
		t.Run(words, func(t *testing.T) {
			fails(t, named(t, backend(t, guestwire.Config{}, misbehave)).Run(), guestwire.ErrProtocol, words)
		})
	}
}

func TestAStreamThatAlwaysClosesEarlyGivesNoExit(t *testing.T) {
	for _, ending := range [][]byte{nil, envelope(2, []byte("{}")), outputEvent(3, "abc")[:7]} {
		vm := backend(t, guestwire.Config{Reconnect: 100 * time.Millisecond}, sends(opening, ending))
		equal(t, fails(t, named(t, vm).Run(), guestwire.ErrUnavailable).Started, guestwire.StartedYes)
	}
}

func TestAStreamThatIsAlwaysReplacedComesBackOnlyAFewTimes(t *testing.T) {
	detail := base64.RawStdEncoding.EncodeToString(must(proto.Marshal(&pb.ErrorDetail{Code: pb.ErrorCode_ERROR_CODE_ABORTED})))
	end := fmt.Appendf(nil, `{"error":{"code":"aborted","details":[{"type":"guestwire.v1.ErrorDetail","value":%q}]}}`, detail)
	var calls atomic.Int32
	vm := backend(t, guestwire.Config{}, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		sends(opening, envelope(2, end))(w, r)
	})
	fails(t, named(t, vm).Run(), guestwire.ErrAborted)
	equal(t, calls.Load(), 4)
}

func TestInputThatTheBackendHasNoMemoryForIsSentAgain(t *testing.T) {
	var refusals atomic.Int32
	taken := make(chan string, 2)
	vm := backend(t, guestwire.Config{}, func(w http.ResponseWriter, r *http.Request) {
		switch path.Base(r.URL.Path) {
		case "Attach":
			w.WriteHeader(http.StatusHTTPVersionNotSupported)
		case "Stream":
			w.Write(recordEvent(changed(running, &pb.Execution{Input: &pb.InputState{Limit: 100}})))
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		case "WriteInput":
			var request pb.WriteInputRequest
			check(proto.Unmarshal(must(io.ReadAll(r.Body)), &request))
			if refusals.Add(1) <= 2 {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(http.StatusTooManyRequests)
				io.WriteString(w, `{"code":"resource_exhausted"}`)
				return
			}
			taken <- string(request.Data)
			end := request.GetOffset() + uint64(len(request.Data))
			says(&pb.WriteInputResponse{Input: &pb.InputState{Offset: end, Limit: 100, Ended: request.Eof}})(w, r)
		}
	})
	cmd := named(t, vm)
	stdin := must(cmd.StdinPipe())
	check(cmd.Start())
	must(io.WriteString(stdin, "abc"))
	check(stdin.Close())
	equal(t, <-taken, "abc")
}

func TestABackendThatIgnoresTheWindowIsHeldBack(t *testing.T) {
	var sent atomic.Uint64
	data := strings.Repeat("x", 256<<10)
	vm := backend(t, guestwire.Config{}, func(w http.ResponseWriter, _ *http.Request) {
		for _, err := w.Write(opening); err == nil; _, err = w.Write(outputEvent(sent.Add(256<<10), data)) {
			w.(http.Flusher).Flush()
		}
	})
	process := must(named(t, vm).Spawn())
	// Wait until the backend can send no more. The Info calls only pass time, in which the flood would go on if the
	// client were still reading it.
	for before := uint64(1); before != sent.Load() && before < 64<<20; {
		before = sent.Load()
		for range 50 {
			must(vm.RefreshInfo(t.Context()))
		}
	}
	equal(t, sent.Load() < 16<<20, true)
	must(io.CopyN(io.Discard, process.Stdout(), 20<<20))
}

func TestWithoutAttachAllGoesByUnaryCalls(t *testing.T) {
	var attaches atomic.Int32
	proxy := proxyToSharedAgent(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) != "Attach" {
			proxy.ServeHTTP(w, r)
			return
		}
		attaches.Add(1)
		w.WriteHeader(http.StatusHTTPVersionNotSupported)
	}))
	server.Config.Protocols = h2c()
	server.Start()
	t.Cleanup(server.Close)
	vm := connectWith(t, guestwire.Config{}, server.URL)
	var out bytes.Buffer
	data, cmd := randomBytes(6<<20), vm.Command(t.Context(), "cat")
	cmd.Stdin, cmd.Stdout = bytes.NewReader(data), &out
	check(cmd.Run())
	echoes(t, vm)
	equal(t, []any{bytes.Equal(out.Bytes(), data), attaches.Load()}, []any{true, int32(1)})
}

func TestAContextThatEndsDuringTheStartLosesNoOutput(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := changed(exited, &pb.Execution{Status: pb.Status_STATUS_CANCELLED, Cause: pb.StopCause_STOP_CAUSE_CANCEL})
	asked, once := make(chan struct{}), new(sync.Once)
	vm := backend(t, guestwire.Config{}, func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) == "Cancel" {
			once.Do(func() { close(asked) })
			says(&pb.CancelResponse{Record: cancelled})(w, r)
			return
		}
		cancel()
		<-asked
		sends(opening, outputEvent(3, "abc"), endEvent(cancelled))(w, r)
	})
	var out strings.Builder
	cmd := vm.Command(ctx, "true")
	cmd.ID, cmd.Stdout = "a", &out
	fails(t, cmd.Run(), guestwire.ErrAborted, context.Canceled)
	equal(t, out.String(), "abc")
}

func TestAListingThatGoesNowhereIsRefused(t *testing.T) {
	vm := backend(t, guestwire.Config{}, says(&pb.ListDirectoryResponse{NextPageToken: "again"}))
	fails(t, errorOf(vm.Files.ReadDir(t.Context(), "/")), guestwire.ErrProtocol, "does not move on")
}

func TestOnlyAWatchEventOfAnUnknownTypeMayLackAPath(t *testing.T) {
	watch := func(event *pb.FileEvent) (*guestwire.Watch, error) {
		vm := backend(t, guestwire.Config{}, says(&pb.WatchResponse{Cursor: "c", Events: []*pb.FileEvent{event}}))
		return vm.Files.Watch(t.Context(), "/", guestwire.WatchOptions{})
	}
	event := must(must(watch(&pb.FileEvent{Type: 99, Cursor: "c"})).Next(t.Context()))
	equal(t, event, guestwire.FileEvent{Type: guestwire.FileOverflow, Path: ".", Cursor: "c"})
	for _, broken := range []*pb.FileEvent{{Type: pb.FileEventType_FILE_EVENT_TYPE_CREATED}, {Type: 99, Path: ".."}} {
		fails(t, errorOf(watch(broken)), guestwire.ErrProtocol, "a change at")
	}
}

func TestMoreOfAFileThanWasAskedForIsRefused(t *testing.T) {
	vm := backend(t, guestwire.Config{}, sends(framed(&pb.ReadResponse{File: &pb.FileInfo{}, Data: []byte("abc")})))
	fails(t, errorOf(vm.Files.OpenRange(t.Context(), "/file", 0, 2)), guestwire.ErrProtocol, "more of the file")
}

func TestCopyOutRefusesNamesThatLeaveTheirFolder(t *testing.T) {
	for _, name := range []string{"", ".", "..", "../escaped", "/escaped", "a/b"} {
		folder := &pb.FileInfo{Name: name, Type: pb.FileType_FILE_TYPE_DIRECTORY}
		vm := backend(t, guestwire.Config{}, func(w http.ResponseWriter, r *http.Request) {
			// This message answers the Stat call too, because StatResponse also has a FileInfo as its field 1.
			says(&pb.ListDirectoryResponse{Entries: []*pb.FileInfo{folder}})(w, r)
		})
		host := t.TempDir()
		fails(t, errorOf(vm.Files.CopyOut(t.Context(), "/tree", host+"/copy", guestwire.CopyOptions{Recursive: true})), guestwire.ErrProtocol, "named")
		equal(t, len(must(os.ReadDir(host))), 0)
	}
}
