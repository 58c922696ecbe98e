#!/bin/sh
# gofmt, go vet and staticcheck, and a build without cgo for each host that the client supports.
set -eu
cd "$(dirname "$0")/.."
gofmt -d .
go mod tidy -diff
go vet -tags guest,full ./...
"$(go -C tools tool -n staticcheck)" -tags guest,full ./...
for host in linux darwin windows; do CGO_ENABLED=0 GOOS=$host go build .; done
