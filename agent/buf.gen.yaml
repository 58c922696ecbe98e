version: v2
clean: true
inputs:
  - directory: agent/proto
plugins:
  - local: protoc-gen-es
    out: agent/src/gen
    opt: [target=ts, import_extension=ts]
