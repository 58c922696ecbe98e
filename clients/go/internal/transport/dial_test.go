package transport

import (
	"bytes"
	"io"
	"net"
	"testing"
)

// greetVMM must accept only the hypervisor's line "OK <port>". It must not read past that line, because the bytes that
// follow come from the guest.
func FuzzVMMReply(f *testing.F) {
	for _, reply := range []string{"OK 1073741824\n", "OK 1\nguest", "OK \n", "OK 1", "", "NO\nOK 1\n"} {
		f.Add([]byte(reply))
	}
	f.Fuzz(func(t *testing.T, reply []byte) {
		ours, vmm := net.Pipe()
		defer ours.Close()
		go func() {
			defer vmm.Close()
			io.CopyN(io.Discard, vmm, int64(len("CONNECT 52\n")))
			vmm.Write(reply)
		}()
		line, after, whole := bytes.Cut(reply, []byte("\n"))
		digits, isOK := bytes.CutPrefix(line, []byte("OK "))
		right := whole && isOK && len(digits) > 0 && len(bytes.Trim(digits, "0123456789")) == 0 && len(line) < maxVMMReplyBytes
		if err := greetVMM(ours, 52); (err == nil) != right {
			t.Fatalf("%q: got %v", reply, err)
		}
		if rest, _ := io.ReadAll(ours); right && !bytes.Equal(rest, after) {
			t.Errorf("%q: %q was left", reply, rest)
		}
	})
}
