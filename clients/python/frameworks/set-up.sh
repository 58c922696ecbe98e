#!/bin/sh
# Makes frameworks/.venv, which has the four frameworks and this package, unless it is current.
set -eu
cd "$(dirname "$0")/.."
scripts/set-up.sh

# The client runs on Python 3.10, but most of the frameworks do not.
for python in "${PYTHON:-python3}" python3 python3.14 python3.13 python3.12 python3.11 ""; do
    if [ -z "$python" ]; then
        echo "guestwire set-up: the frameworks need Python 3.11 or later. Install one, or name it in PYTHON." >&2
        exit 1
    fi
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then break; fi
done

venv=frameworks/.venv
wanted="$("$python" -VV) $PWD $(cat frameworks/requirements.txt pyproject.toml | cksum)"
if [ -x $venv/bin/python ] && [ "$(cat $venv/made-from 2>/dev/null)" = "$wanted" ]; then exit; fi

echo "guestwire set-up: installing the agent frameworks" >&2
"$python" -m venv --clear --without-pip $venv
scripts/install.sh --python $venv --require-hashes -r frameworks/requirements.txt
# Inspect finds its adapter through the package's metadata, so a path to the source is not enough.
scripts/install.sh --python $venv --no-build-isolation --editable .
echo "$wanted" >$venv/made-from
