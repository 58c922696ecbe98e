#!/bin/sh
# gofmt, go vet and staticcheck, at the version that the Go client pins. The backend is for Linux, whatever the host.
set -eu
cd "$(dirname "$0")/.."
staticcheck=$(go -C ../../clients/go/tools tool -n staticcheck)
gofmt -d .
go mod tidy -diff
GOOS=linux go vet .
GOOS=linux "$staticcheck" .
