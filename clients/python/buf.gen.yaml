# Run from the repository's root. The output lands in src/guestwire/v1, beside the rest of the package.
version: v2
plugins:
  - local: [clients/python/.venv/bin/python, clients/python/scripts/buf_plugin.py]
    out: clients/python/src
    strategy: all
  - local: clients/python/.venv/bin/protoc-gen-connectrpc
    out: clients/python/src
    opt: protobuf=google
    strategy: all
