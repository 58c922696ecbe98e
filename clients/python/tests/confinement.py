"""Keeps the tests from harming the machine that runs them. See docs/testing.md."""

import contextlib
import os
import resource
import subprocess
import sys
from pathlib import Path

CONFINE = Path(__file__).resolve().parents[3] / "tools/testing/src/confinement/confine.mjs"
# Python's `resource` module has no name for this rlimit. confine.mjs sets it to a value that marks the test run. Every
# descendant inherits the value, so a process with another one was not started by these tests.
RLIMIT_LOCKS = 10


def confine() -> None:
    """Caps the memory of this process and its descendants, ends them with it, and checks every signal that it sends."""
    subprocess.run(["node", "--", CONFINE], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
    sys.addaudithook(_check_signal)


def _check_signal(event: str, arguments: tuple[int, ...]) -> None:
    if event not in ("os.kill", "os.killpg") or arguments[1] == 0:
        return
    pid = abs(arguments[0])
    if pid <= 1 or pid == os.getpid():
        raise RuntimeError(f"refusing to signal {arguments[0]}: it is not the pid of a process that a test started")
    if sys.platform == "linux":
        with contextlib.suppress(ProcessLookupError):
            if resource.prlimit(pid, RLIMIT_LOCKS) != resource.prlimit(0, RLIMIT_LOCKS):
                raise RuntimeError(f"refusing to signal {pid}: these tests did not start that process")
