module guestwire.example/example-backend

go 1.26.0

require (
	connectrpc.com/connect v1.21.1
	golang.org/x/net v0.62.0
	golang.org/x/sys v0.49.0
	google.golang.org/protobuf v1.36.12
	guestwire.example/guestwire v0.0.0
)

// Only the generated code in gen/ is used. Your own backend generates it from proto/.
replace guestwire.example/guestwire => ../../clients/go
