package guestwire_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"guestwire.example/guestwire"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

var (
	noRedial   = guestwire.Config{Reconnect: guestwire.NoWait}
	execAnswer = framed(&pb.ExecResponse{Record: changed(exited, &pb.Execution{OutputBytes: 3}), Stdout: []byte("abc")})
	statAnswer = framed(&pb.StatResponse{File: &pb.FileInfo{Name: "file"}})
	fileStart  = framed(&pb.ReadResponse{File: &pb.FileInfo{}, Version: "1"})
)

func answers(parts ...[]byte) func(*peer, uint32) {
	return func(p *peer, call uint32) { p.answer(call, parts...) }
}

func TestABrokenAnswerInFramesFailsOnlyItsCall(t *testing.T) {
	manyProcesses := bytes.Repeat([]byte{0xd2, 0x01, 0}, 1<<20)
	for words, misbehave := range map[string]func(*peer, uint32){
		"limit of 9437184":      func(p *peer, call uint32) { p.data(call, []byte{0, 255, 255, 255, 255}) },
		"the byte 1":            answers(envelope(1, []byte("x"))),
		"inside a message":      answers(execAnswer, execAnswer[:7]),
		"no message":            answers(),
		"more than one message": answers(execAnswer, execAnswer),
		"cannot be read":        answers(envelope(0, []byte{0xff})),
		"too many fields":       answers(envelope(0, append(binary.AppendUvarint([]byte{0x0a}, uint64(len(manyProcesses))), manyProcesses...))),
		"end of its answer":     func(p *peer, call uint32) { p.send(frame{endFrame, call, []byte{0xff}}) },
	} {
		t.Run(words, func(t *testing.T) {
			vm := scriptedBackend{config: noRedial, script: func(p *peer) {
				misbehave(p, p.await(openFrame).call)
				p.answer(p.await(openFrame).call, statAnswer)
			}}.connect(t)
			equal(t, fails(t, errorOf(named(t, vm).Output()), guestwire.ErrProtocol, words).Started, guestwire.StartedUnknown)
			equal(t, must(vm.Files.Stat(t.Context(), "/file")).Name(), "file")
		})
	}
}

func TestALostAnswerInFramesLeavesTheStartInDoubt(t *testing.T) {
	for words, misbehave := range map[string]func(*peer, uint32){
		"reset the call":  func(p *peer, call uint32) { p.send(frame{dataFrame, call, execAnswer}, frame{resetFrame, call, nil}) },
		"was closed":      func(p *peer, call uint32) { p.await(endFrame); p.data(call, execAnswer); p.conn.Close() },
		"limit is 262144": func(p *peer, call uint32) { p.send(frame{dataFrame, call, make([]byte, 256<<10+1)}) },
		"262145 bytes":    func(p *peer, _ uint32) { p.send(frame{99, 0, make([]byte, 256<<10+1)}) },
		"must have 4":     func(p *peer, call uint32) { p.send(frame{creditFrame, call, []byte{1}}) },
		"does not read": func(p *peer, _ uint32) {
			for pings := bytes.Repeat(frame{kind: pingFrame}.bytes(), 10_000); ; {
				p.write(pings)
			}
		},
	} {
		t.Run(words, func(t *testing.T) {
			vm := scriptedBackend{config: noRedial, script: eachCall(misbehave)}.connect(t)
			equal(t, fails(t, errorOf(named(t, vm).Output()), guestwire.ErrUnavailable, words).Started, guestwire.StartedUnknown)
		})
	}
}

func TestABrokenGreetingIsRefused(t *testing.T) {
	once := guestwire.Config{Wait: guestwire.NoWait}
	for words, first := range map[string][]byte{
		"allows no calls": frame{kind: greetingFrame}.bytes(),
		"cannot be read":  frame{greetingFrame, 0, []byte{0x08, 1, 0xff}}.bytes(),
		"limit is 262144": {255, 255, 255, 1, 0, 0, 0, 0, 0},
		"was closed":      frame{greetingFrame, 0, []byte{0x08, 1}}.bytes()[:10],
	} {
		socket := serve(t, func(conn *net.UnixConn) {
			io.CopyN(io.Discard, conn, int64(len(offer)))
			conn.Write(first)
		})
		fails(t, errorOf(once.Connect(t.Context(), "unix:"+socket)), guestwire.ErrUnavailable, words)
	}
}

func TestAnAnswerMayBeCutAnywhereAndMixedWithFramesToIgnore(t *testing.T) {
	vm := scriptedBackend{script: eachCall(func(p *peer, call uint32) {
		for _, each := range execAnswer {
			for _, one := range (frame{dataFrame, call, []byte{each}}).bytes() {
				p.write([]byte{one})
			}
			p.send(frame{dataFrame, call, nil}, frame{99, call, []byte("new")}, frame{dataFrame, call - 1, []byte("late")}, frame{resetFrame, call + 1, nil})
		}
		p.answer(call)
	})}.connect(t)
	equal(t, string(must(named(t, vm).Output())), "abc")
}

func TestAnEndWithAStatusIsTheCallsError(t *testing.T) {
	for code, end := range map[guestwire.Code]*pb.End{
		guestwire.ErrUnsupported: {Status: 12, Message: "sorry"},
		guestwire.ErrExpired:     {Status: 5, Message: "sorry", Detail: &pb.ErrorDetail{Code: pb.ErrorCode_ERROR_CODE_EXPIRED}},
		guestwire.ErrTimedOut:    {Status: 4, Message: "sorry", Detail: &pb.ErrorDetail{Code: 999}},
		guestwire.ErrInternal:    {Status: 999, Message: "sorry"},
	} {
		// The END frame arrives in the middle of the answer's message, while the client is still waiting for credit to
		// send the rest of its request.
		vm := scriptedBackend{greeting: &pb.Greeting{MaxCalls: 1, Credit: 5}, script: eachCall(func(p *peer, call uint32) {
			p.send(frame{dataFrame, call, execAnswer[:7]}, frame{endFrame, call, must(proto.Marshal(end))})
		})}.connect(t)
		fails(t, errorOf(named(t, vm).Output()), code, "sorry")
	}
}

func TestARequestKeepsToItsCredit(t *testing.T) {
	config, input, got := guestwire.Config{Token: "sesame"}, randomBytes(1<<20), new(pb.ExecRequest)
	done := make(chan struct{})
	vm := scriptedBackend{config: config, greeting: &pb.Greeting{MaxCalls: 1, Credit: 5}, script: func(p *peer) {
		open := p.await(openFrame)
		equal(t, []string{open.opening().Path, open.opening().Authorization}, []string{"/guestwire.v1.ProcessService/Exec", "Bearer sesame"})
		var request []byte
		for allowed, more := 5, 1; ; allowed, more = allowed+more, more*3 {
			for _, each := range p.settle() {
				if each.kind == endFrame {
					check(proto.Unmarshal(request[5:], got))
					close(done)
					p.answer(open.call, execAnswer)
					return
				}
				if request = append(request, each.payload...); len(request) > allowed || len(each.payload) > 256<<10 {
					t.Errorf("a frame of %d bytes makes %d, and %d are allowed", len(each.payload), len(request), allowed)
				}
			}
			more = min(more, 400_000)
			p.grant(open.call, more)
		}
	}}.connect(t)
	cmd := named(t, vm)
	cmd.Stdin = bytes.NewReader(input)
	must(cmd.Capture())
	<-done
	equal(t, bytes.Equal(got.Stdin, input), true)
}

func TestAnUnreadAnswerGetsNoMoreCreditAndHoldsUpNoOtherCall(t *testing.T) {
	piece := framed(&pb.ReadResponse{Data: make([]byte, 100_000)})
	held := make(chan int, 1)
	vm := scriptedBackend{config: noRedial, script: func(p *peer) {
		open := p.await(openFrame)
		p.data(open.call, fileStart)
		credit := int(open.opening().Credit) - len(fileStart)
		for sent, told := 0, false; sent < 200; {
			if credit >= len(piece) {
				p.data(open.call, piece)
				credit, sent = credit-len(piece), sent+1
				continue
			}
			for _, each := range p.settle() {
				if each.kind == creditFrame {
					credit += int(binary.BigEndian.Uint32(each.payload))
				}
			}
			if credit < len(piece) && !told {
				held <- sent * len(piece)
				told = true
			}
		}
		p.answer(open.call)
	}}.connect(t)
	file := must(vm.Files.Open(t.Context(), "/file"))
	equal(t, <-held <= 4<<20, true)
	must(vm.RefreshInfo(t.Context()))
	equal(t, must(io.Copy(io.Discard, file)), 200*100_000)
}

func TestDataBeyondTheCreditEndsTheConnection(t *testing.T) {
	cut := make(chan struct{})
	vm := scriptedBackend{config: noRedial, script: eachCall(func(p *peer, call uint32) {
		defer close(cut)
		for p.data(call, fileStart); ; {
			p.data(call, framed(&pb.ReadResponse{Data: make([]byte, 100_000)}))
		}
	})}.connect(t)
	file := must(vm.Files.Open(t.Context(), "/file"))
	<-cut
	n, err := io.Copy(io.Discard, file)
	fails(t, err, guestwire.ErrUnavailable, "more than its credit")
	equal(t, n <= 4<<20, true)
}

func TestCallsPastMaxCallsWaitOnAPrivateBackend(t *testing.T) {
	look, seen := make(chan struct{}), make(chan []frame)
	vm := scriptedBackend{capabilities: []string{"exec"}, greeting: &pb.Greeting{MaxCalls: 1, Credit: 1000}, script: func(p *peer) {
		reading := p.await(endFrame).call
		p.data(reading, fileStart)
		<-look
		seen <- p.settle()
		equal(t, p.nextButPing(), frame{resetFrame, reading, []byte{}})
		p.answer(p.await(openFrame).call, statAnswer)
	}}.connect(t)
	file := must(vm.Files.Open(t.Context(), "/file"))
	statted := make(chan error)
	go func() { statted <- errorOf(vm.Files.Stat(t.Context(), "/file")) }()

	// This start times out while it waits for the only call slot. It never reached the backend, so the client must send
	// no Cancel.
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	equal(t, fails(t, errorOf(vm.Command(ctx, "true").Output()), guestwire.ErrAborted).Started, guestwire.StartedNo)
	close(look)
	equal(t, <-seen, nil)
	file.Close()
	check(<-statted)
}

func TestCallsPastMaxCallsGetAnotherConnectionWhereThereCanBeOne(t *testing.T) {
	var connections atomic.Int32
	vm := scriptedBackend{greeting: &pb.Greeting{MaxCalls: 2, Credit: 1000}, script: func(p *peer) {
		connections.Add(1)
		eachCall(func(p *peer, call uint32) { p.data(call, fileStart) })(p)
	}}.connect(t)
	for range 6 {
		defer must(vm.Files.Open(t.Context(), "/file")).Close()
	}
	equal(t, connections.Load(), 3)
}

func TestAPingIsAnsweredWithNoCallOpen(t *testing.T) {
	connected, answered := make(chan struct{}), make(chan []frame)
	scriptedBackend{script: func(p *peer) {
		go func() {
			<-connected
			p.send(frame{kind: pingFrame})
		}()
		answered <- []frame{p.next()}
	}}.connect(t)
	close(connected)
	equal(t, <-answered, []frame{{pongFrame, 0, []byte{}}})
}

func TestASilentConnectionLivesOnlyWhileItAnswersPings(t *testing.T) {
	t.Parallel()
	var pings atomic.Int32
	config := guestwire.Config{Reconnect: guestwire.NoWait, Silence: 2 * time.Second}
	vm := scriptedBackend{config: config, script: func(p *peer) {
		for p.await(pingFrame); pings.Add(1) <= 2; p.await(pingFrame) {
			p.send(frame{kind: pongFrame})
		}
	}}.connect(t)
	fails(t, errorOf(vm.Files.Stat(t.Context(), "/file")), guestwire.ErrUnavailable, "did not answer a ping")
	equal(t, pings.Load(), 3)
}

func TestAContextEndsACallThatTheBackendDoesNotRead(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	vm := scriptedBackend{greeting: &pb.Greeting{MaxCalls: 1, Credit: 1 << 30}, script: func(p *peer) {
		p.await(dataFrame)
		cancel()
		<-t.Context().Done()
	}}.connect(t)
	fails(t, errorOf(vm.Files.Stat(ctx, strings.Repeat("x", 8<<20))), guestwire.ErrAborted, context.Canceled)
}

// A call can fail with io.EOF as its cause: a write to a closed SSH channel does. The reader of a file must not take
// such a failure for the end of the file.
func TestAFailureWithEOFIsNotTheEndOfAnAnswer(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	vm := scriptedBackend{script: eachCall(func(p *peer, call uint32) { p.data(call, fileStart) })}.connect(t)
	file := must(vm.Files.Open(ctx, "/file"))
	cancel(io.EOF)
	fails(t, errorOf(io.ReadAll(file)), guestwire.ErrAborted)

	var conn writeFails
	config := guestwire.Config{Reconnect: guestwire.NoWait, Dial: func(context.Context) (_ net.Conn, err error) {
		conn.Conn, err = net.Dial("unix", strings.TrimPrefix(vm.Target(), "unix:"))
		return &conn, err
	}}
	other := must(config.Connect(t.Context(), "own"))
	defer other.Close()
	file = must(other.Files.Open(t.Context(), "/file"))
	conn.now.Store(true)
	fails(t, errorOf(other.RefreshInfo(t.Context())), guestwire.ErrUnavailable)
	equal(t, errors.Is(fails(t, errorOf(io.ReadAll(file)), guestwire.ErrUnavailable), io.EOF), false)
}

type writeFails struct {
	net.Conn
	now atomic.Bool
}

func (c *writeFails) Write(data []byte) (int, error) {
	if c.now.Load() {
		return 0, io.EOF
	}
	return c.Conn.Write(data)
}

func TestATokenThatNoOpenCanHoldIsRefused(t *testing.T) {
	vm := scriptedBackend{script: func(*peer) {}}.connect(t)
	long := guestwire.Config{Token: strings.Repeat("x", 16<<10)}
	equal(t, fails(t, errorOf(long.Connect(t.Context(), vm.Target())), guestwire.ErrInvalidArgument, "16384").Field, "Token")
}
