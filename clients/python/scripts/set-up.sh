#!/bin/sh
# Makes .venv from requirements-dev.txt, unless it is current. PYTHON chooses the interpreter.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
wanted="$("$python" -VV) $PWD $(cksum <requirements-dev.txt)"
if [ -x .venv/bin/python ] && [ "$(cat .venv/made-from 2>/dev/null)" = "$wanted" ]; then exit; fi

echo "guestwire set-up: installing Python packages" >&2
"$python" -m venv --clear .venv
# pip installs only uv, which installs the rest several times faster. A pin ends at the first line with no backslash.
sed -n '/^uv==/,/[^\\]$/p' requirements-dev.txt >.venv/uv.txt
.venv/bin/pip install --quiet --disable-pip-version-check --no-compile --require-hashes -r .venv/uv.txt >&2
scripts/install.sh --python .venv --require-hashes -r requirements-dev.txt
echo "$PWD/src" >"$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/guestwire.pth"
echo "$wanted" >.venv/made-from
