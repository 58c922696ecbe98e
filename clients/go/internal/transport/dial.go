package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"regexp"
	"runtime"
	"syscall"
	"time"

	"github.com/mdlayher/vsock"
)

const (
	maxVMMReplyBytes = 64
	vmmReplyWait     = time.Minute
)

var vmmAccepts = regexp.MustCompile(`^OK \d+\n$`)

// A PermanentError is a failure that waiting cannot cure.
type PermanentError struct{ error }

func (e PermanentError) Unwrap() error { return e.error }

func permanent(format string, args ...any) error {
	return PermanentError{fmt.Errorf(format, args...)}
}

// Dial makes one attempt to reach the target. If roots is nil, TLS uses the system's certificates.
func (t Target) Dial(ctx context.Context, roots *x509.CertPool) (net.Conn, error) {
	switch t.Scheme {
	case "vsock":
		return dialVsock(ctx, t.CID, t.Port)
	case "hvsock":
		return dialHybridVsock(ctx, t.Address, t.Port)
	case "unix":
		return dialUnix(ctx, t.Address)
	case "http":
		return dialSocket(ctx, "tcp", t.Address)
	case "https":
		return dialTLS(ctx, t.Address, roots)
	case "command":
		return runCommand(t.Address)
	case "local":
		return runLocalAgent()
	}
	return nil, permanent("there is no scheme %q", t.Scheme)
}

func dialSocket(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("there is no such socket; check the path, and that the agent or VM is running (%w)", err)
	case errors.Is(err, syscall.ECONNREFUSED):
		err = fmt.Errorf("nothing is listening there; check that the agent or VM is running (%w)", err)
	case errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("check the socket's owner and mode (%w)", err)
	}
	return conn, err
}

func dialUnix(ctx context.Context, path string) (net.Conn, error) {
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, permanent("the socket path has %d bytes and the limit is %d: use a shorter or relative path", len(path), limit)
	}
	return dialSocket(ctx, "unix", path)
}

func dialVsock(ctx context.Context, cid, port uint32) (net.Conn, error) {
	if runtime.GOOS != "linux" {
		return nil, permanent("vsock: needs Linux, and this is %s", runtime.GOOS)
	}
	// This dial cannot be cancelled, but the kernel gives up after two seconds.
	return dialInBackground(ctx, func() (net.Conn, error) {
		conn, err := vsock.Dial(cid, port, nil)
		switch {
		case err == nil:
			return conn, nil
		case errors.Is(err, syscall.EAFNOSUPPORT):
			return nil, permanent("this kernel has no vsock; load vhost_vsock (%w)", err)
		case errors.Is(err, syscall.ECONNRESET):
			return nil, fmt.Errorf("%w (%w)", notListening(port), err)
		}
		return nil, err
	})
}

func dialHybridVsock(ctx context.Context, path string, port uint32) (net.Conn, error) {
	conn, err := dialUnix(ctx, path)
	if err != nil {
		return nil, err
	}
	// The handshake must not be cancelled: vhost-device-vsock stops serving if a client leaves before its reply.
	return dialInBackground(ctx, func() (net.Conn, error) {
		if err := greetVMM(conn, port); err != nil {
			conn.Close()
			return nil, err
		}
		return conn, nil
	})
}

// greetVMM performs the hybrid vsock handshake. It reads byte by byte, since the guest's data follows the reply.
func greetVMM(conn net.Conn, port uint32) error {
	conn.SetDeadline(time.Now().Add(vmmReplyWait))
	defer conn.SetDeadline(time.Time{})
	if _, err := fmt.Fprintf(conn, "CONNECT %d\n", port); err != nil {
		return notListening(port)
	}
	var reply []byte
	for next := []byte{0}; next[0] != '\n' && len(reply) < maxVMMReplyBytes; reply = append(reply, next[0]) {
		if _, err := conn.Read(next); err != nil {
			return notListening(port)
		}
	}
	if !vmmAccepts.Match(reply) {
		return fmt.Errorf("the VMM answered %q; is this a hybrid vsock socket?", reply)
	}
	return nil
}

func notListening(port uint32) error {
	return fmt.Errorf("nothing in the guest is listening on vsock port %d; it may be booting", port)
}

// dialInBackground runs a dial that must not be interrupted. If the context ends first, it returns at once, and closes
// the connection when the dial finishes.
func dialInBackground(ctx context.Context, dial func() (net.Conn, error)) (net.Conn, error) {
	var conn net.Conn
	done := make(chan error)
	go func() {
		var err error
		conn, err = dial()
		select {
		case done <- err:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
		}
	}()
	select {
	case err := <-done:
		return conn, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func dialTLS(ctx context.Context, address string, roots *x509.CertPool) (net.Conn, error) {
	plain, err := dialSocket(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(address)
	conn := tls.Client(plain, &tls.Config{ServerName: host, RootCAs: roots, NextProtos: []string{"h2"}})
	if err = conn.HandshakeContext(ctx); err == nil {
		return conn, nil
	}
	plain.Close()
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, permanent("its certificate is not trusted (%w): give the CA that signed it in RootCAs", err)
	}
	if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
		return nil, permanent("it does not speak TLS (%w): try http://", err)
	}
	return nil, err
}
