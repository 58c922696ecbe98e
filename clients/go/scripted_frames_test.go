package guestwire_test

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"path"
	"runtime"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"guestwire.example/guestwire"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	offer = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x06\x04\x00\x00\x00\x00\x00\xf6\x77\x00\x00\x00\x01"

	greetingFrame = pb.FrameType_FRAME_TYPE_GREETING
	openFrame     = pb.FrameType_FRAME_TYPE_OPEN
	dataFrame     = pb.FrameType_FRAME_TYPE_DATA
	endFrame      = pb.FrameType_FRAME_TYPE_END
	resetFrame    = pb.FrameType_FRAME_TYPE_RESET
	creditFrame   = pb.FrameType_FRAME_TYPE_CREDIT
	pingFrame     = pb.FrameType_FRAME_TYPE_PING
	pongFrame     = pb.FrameType_FRAME_TYPE_PONG
)

type frame struct {
	kind    pb.FrameType
	call    uint32
	payload []byte
}

func (f frame) bytes() []byte {
	header := binary.BigEndian.AppendUint32(nil, uint32(len(f.payload))<<8|uint32(f.kind))
	return append(binary.BigEndian.AppendUint32(append(header, 0), f.call), f.payload...)
}

// A scriptedBackend is a fake backend that speaks guestwire's frames. It answers Info calls by itself, and leaves all
// others to its script.
type scriptedBackend struct {
	config guestwire.Config
	// If greeting or capabilities is nil, connect uses a default that suits most tests.
	greeting     *pb.Greeting
	capabilities []string
	// script runs once for each connection. After it has returned, the backend answers only Info calls.
	script func(*peer)
}

func (b scriptedBackend) connect(t *testing.T) *guestwire.VM {
	if b.greeting == nil {
		b.greeting = &pb.Greeting{MaxCalls: 100, Credit: 1 << 20}
	}
	if b.capabilities == nil {
		b.capabilities = []string{"exec", "attach", "resume"}
	}
	socket := serve(t, func(conn *net.UnixConn) {
		p := &peer{conn: conn, reader: bufio.NewReader(conn), capabilities: b.capabilities, infoCalls: map[uint32]bool{}}
		if string(p.readBytes(len(offer))) != offer {
			t.Error("the client began with something other than the offer")
		}
		p.send(frame{greetingFrame, 0, must(proto.Marshal(b.greeting))})
		for b.script(p); ; {
			p.next()
		}
	})
	vm := must(b.config.Connect(t.Context(), "unix:"+socket))
	t.Cleanup(func() { vm.Close() })
	return vm
}

// A peer is the backend's end of a connection. Its methods end their goroutine once the client has gone.
type peer struct {
	conn         net.Conn
	reader       *bufio.Reader
	capabilities []string
	infoCalls    map[uint32]bool
}

func (p *peer) readBytes(count int) []byte {
	data := make([]byte, count)
	if _, err := io.ReadFull(p.reader, data); err != nil {
		runtime.Goexit()
	}
	return data
}

func (p *peer) write(data []byte) {
	if _, err := p.conn.Write(data); err != nil {
		runtime.Goexit()
	}
}

func (p *peer) send(frames ...frame) {
	for _, each := range frames {
		p.write(each.bytes())
	}
}

// data joins the parts, and sends them as DATA frames of up to 256 KiB.
func (p *peer) data(call uint32, parts ...[]byte) {
	for payload := range slices.Chunk(slices.Concat(parts...), 256<<10) {
		p.send(frame{dataFrame, call, payload})
	}
}

func (p *peer) answer(call uint32, parts ...[]byte) {
	p.data(call, parts...)
	p.send(frame{endFrame, call, nil})
}

func (p *peer) grant(call uint32, bytes int) {
	p.send(frame{creditFrame, call, binary.BigEndian.AppendUint32(nil, uint32(bytes))})
}

// next returns the client's next frame. It answers Info calls on the way, and does not return their frames.
func (p *peer) next() frame {
	for {
		header := p.readBytes(9)
		got := frame{pb.FrameType(header[3]), binary.BigEndian.Uint32(header[5:]), p.readBytes(int(binary.BigEndian.Uint32(header) >> 8))}
		if got.kind == openFrame && path.Base(got.opening().Path) == "Info" {
			p.infoCalls[got.call] = true
			p.answer(got.call, framed(&pb.InfoResponse{Capabilities: p.capabilities}))
		}
		if !p.infoCalls[got.call] {
			return got
		}
	}
}

func (f frame) opening() *pb.Open {
	open := new(pb.Open)
	check(proto.Unmarshal(f.payload, open))
	return open
}

// await returns the next frame of this kind, and discards those before it.
func (p *peer) await(kind pb.FrameType) frame {
	for {
		if got := p.next(); got.kind == kind {
			return got
		}
	}
}

// nextButPing returns the next frame that is not a ping. A waiting client may send a ping at any time.
func (p *peer) nextButPing() frame {
	for {
		if got := p.next(); got.kind != pingFrame {
			return got
		}
	}
}

// settle sends a ping, and returns the frames that arrive before the pong. The client handles frames in order, so by
// then it has handled all that the backend sent earlier.
func (p *peer) settle() (before []frame) {
	p.send(frame{kind: pingFrame})
	for got := p.nextButPing(); got.kind != pongFrame; got = p.nextButPing() {
		before = append(before, got)
	}
	return before
}

// eachCall returns a script that calls act as soon as the client opens a call, without waiting for the request.
func eachCall(act func(p *peer, call uint32)) func(*peer) {
	return func(p *peer) {
		for {
			act(p, p.await(openFrame).call)
		}
	}
}
