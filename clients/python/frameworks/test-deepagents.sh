#!/bin/sh
# Runs LangChain's sandbox suite with the newest Deep Agents, and then the suite and our own tests with the oldest that
# the extra allows. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
frameworks/set-up.sh

venv=frameworks/.venv-langchain
wanted="$(cat frameworks/.venv/made-from frameworks/langchain-suite.txt frameworks/oldest-deepagents.txt | cksum)"
if [ "$(cat $venv/made-from 2>/dev/null)" != "$wanted" ]; then
    echo "guestwire set-up: installing LangChain's test suite" >&2
    frameworks/.venv/bin/python -m venv --clear --without-pip $venv
    scripts/install.sh --python $venv --require-hashes -r frameworks/langchain-suite.txt
    scripts/install.sh --python $venv --require-hashes -r frameworks/oldest-deepagents.txt --target $venv/oldest
    echo "$wanted" >$venv/made-from
fi

set -- -q -o asyncio_default_fixture_loop_scope=function "$@"
$venv/bin/pytest "$@" --asyncio-mode=auto tests/frameworks/langchain_suite
export PYTHONPATH=$venv/oldest
$venv/bin/pytest "$@" --asyncio-mode=auto tests/frameworks/langchain_suite
$venv/bin/pytest "$@" tests/frameworks/test_deepagents.py
