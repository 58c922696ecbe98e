#!/bin/sh
# Writes every file of hashed pins from pyproject.toml. Pins stay as they are unless it is given `--upgrade`.
set -eu
cd "$(dirname "$0")/.."
lock() {
    "${UV:-.venv/bin/uv}" pip compile --quiet --system-certs --universal --generate-hashes --no-annotate \
        --custom-compile-command scripts/lock.sh "$@"
}

lock pyproject.toml --python-version 3.10 --group dev -o requirements-dev.txt "$@"
lock pyproject.toml --python-version 3.11 --group frameworks --all-extras -o frameworks/requirements.txt "$@"
lock pyproject.toml --python-version 3.11 --group langchain-suite --extra deepagents -o frameworks/langchain-suite.txt "$@"
lock --python-version 3.11 --group oldest-deepagents --no-deps -o frameworks/oldest-deepagents.txt "$@"
