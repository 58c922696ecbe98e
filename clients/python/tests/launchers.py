"""Launchers that start a plain agent on a Unix socket. Its commands run on this machine, so keep them harmless."""

import os
import shlex

from agent_process import AGENT

# A prefix that runs a launcher as a user who is not root. File modes then apply to it, even if root runs the tests.
NOT_ROOT = ["unshare", "--map-user=65534", "--map-group=65534"]

# The agent lives in a folder of its own under $1, which the launcher removes when it is interrupted.
_START_AGENT = """
folder=$(mktemp -d "$1/guest-XXXX")
node -- "$2" --listen "unix:$folder/s" --workspace "$folder/workspace" 2>/dev/null &
trap 'kill $!; wait; rm -r "$folder"; exit' INT TERM
echo "unix:$folder/s"
wait
"""


def agent_launcher(folder):
    """Returns a launcher. Each run of it has a folder `guest-*` in `folder` until it ends."""
    return ["sh", "-c", _START_AGENT, "sh", str(folder), str(AGENT)]


def path_with(folder, name, argv):
    """A PATH on which the command `name` runs `argv`, as if the npm package were installed."""
    (folder / "bin").mkdir()
    (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
    (folder / "bin" / name).chmod(0o755)
    return f"{folder}/bin:{os.environ['PATH']}"
