module guestwire.example/guestwire

go 1.26.0

require (
	connectrpc.com/connect v1.21.1
	github.com/git-pkgs/gitignore v1.4.0
	github.com/mdlayher/vsock v1.4.0
	go.uber.org/goleak v1.3.0
	golang.org/x/net v0.62.0
	golang.org/x/sync v0.24.0
	google.golang.org/protobuf v1.36.12
)

require (
	github.com/mdlayher/socket v0.8.0 // indirect
	golang.org/x/sys v0.49.0 // indirect
)
