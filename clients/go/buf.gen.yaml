version: v2
clean: true
plugins:
  - local: [go, -C, clients/go/tools, tool, protoc-gen-go]
    out: clients/go/gen
    opt: [paths=source_relative]
  - local: [go, -C, clients/go/tools, tool, protoc-gen-connect-go]
    out: clients/go/gen
    opt: [paths=source_relative, simple]
