#!/bin/sh
# `uv pip install`, from the index that pip is set to use. uv itself reads none of pip's settings.
set -eu
bin="$(dirname "$0")/../.venv/bin"
index=${PIP_INDEX_URL:-$("$bin/pip" config get global.index-url 2>/dev/null || true)}
if [ -n "$index" ]; then export UV_DEFAULT_INDEX="${UV_DEFAULT_INDEX:-$index}"; fi
exec "$bin/uv" pip install --quiet --system-certs --no-deps "$@" >&2
