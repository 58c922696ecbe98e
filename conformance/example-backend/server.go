// This file serves the Connect protocol over HTTP/2. It checks the token, and refuses the methods that are not here.
// Rules: 1.1, 1.5, 1.9, 1.11, 1.13, 14.4, 16.1.

package main

import (
	"context"
	"crypto/subtle"
	"net"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"golang.org/x/net/netutil"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
	rpc "guestwire.example/guestwire/gen/guestwire/v1/guestwirev1connect"
)

// service has the calls as its methods, each in the file of its subject.
type service struct {
	rpc.UnimplementedSystemServiceHandler
	rpc.UnimplementedProcessServiceHandler
}

// serve answers calls until ctx ends.
func serve(ctx context.Context, listener net.Listener, token string) error {
	maxMessage := connect.WithReadMaxBytes(int(limits.MaxMessageBytes))
	// Compressing output costs far more time than sending it over a local socket.
	noCompression := connect.WithCompression("gzip", nil, nil)
	services := http.NewServeMux()
	services.Handle(rpc.NewSystemServiceHandler(service{}, maxMessage, noCompression))
	services.Handle(rpc.NewProcessServiceHandler(service{}, maxMessage, noCompression))

	// The server has no read or write timeout, since a call lasts as long as its program. Pings find a dead caller.
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			callsOnConnection(r.Context()).Add(1)
			if err := admit(r, token); err != nil {
				connect.NewErrorWriter().Write(w, r, err)
				return
			}
			services.ServeHTTP(w, r)
		}),
		ConnContext: withCallCounter,
		Protocols:   new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: int(limits.MaxStreams),
			SendPingTimeout:      milliseconds(limits.SilenceMs / 2),
			PingTimeout:          milliseconds(limits.SilenceMs / 2),
		},
	}
	server.Protocols.SetUnencryptedHTTP2(true)
	context.AfterFunc(ctx, func() { server.Close() })
	err := server.Serve(netutil.LimitListener(listener, int(limits.MaxConnections)))
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// admit checks a call's token, and then the capability that the schema gives its method.
func admit(r *http.Request, token string) error {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	authorized := strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
	if token != "" && !authorized {
		return fail(&pb.ErrorDetail{Code: pb.ErrorCode_ERROR_CODE_UNAUTHENTICATED}, "the bearer token is missing or wrong")
	}
	name := strings.ReplaceAll(strings.TrimPrefix(r.URL.Path, "/"), "/", ".")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	if method, ok := found.(protoreflect.MethodDescriptor); ok {
		capability := proto.GetExtension(method.Options(), pb.E_Capability).(string)
		return needs(capability, capability != "")
	}
	return nil
}
