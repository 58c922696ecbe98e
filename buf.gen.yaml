version: v2
clean: true
plugins:
  - local: protoc-gen-es
    out: packages/foundations/protocol/src/gen
    opt: [target=ts, import_extension=ts]
