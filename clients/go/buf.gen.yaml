version: v2
clean: true
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: guestwire.example/guestwire/gen
plugins:
  - local: [go, -C, clients/go/tools, tool, protoc-gen-go]
    out: clients/go/gen
    opt: [paths=source_relative]
  - local: [go, -C, clients/go/tools, tool, protoc-gen-connect-go]
    out: clients/go/gen
    opt: [paths=source_relative, simple]
