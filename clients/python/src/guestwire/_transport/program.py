"""The program behind a `command:` or `local:` target. Its stdin and stdout are one end of a socket pair."""

import asyncio
import contextlib
import os
import re
import signal
import socket
import subprocess
import sys

from .._errors import LinkError
from .target import Target

_KEPT_STDERR_BYTES = 2048
_EXPLANATION_SECONDS = 1
# Longer than an agent needs to stop its executions, including the grace period and SIGKILL.
_EXIT_SECONDS = 10
_KILL_SECONDS = 2
_POLL_SECONDS = 0.01
_MAY_PROMPT = re.compile(r"(^|[\s/;&|(])(ssh|sudo|doas|su)\s")


class Program:
    """A running program. Its exit is detected by polling, which needs no child watcher and so works on any thread."""

    def __init__(self, process: subprocess.Popen[bytes], stderr: socket.socket, *, local: bool) -> None:
        self._process = process
        self._local = local
        self._stderr = stderr
        self._stderr_tail = b""
        stderr.setblocking(False)
        asyncio.get_running_loop().add_reader(stderr, self._read_stderr)

    async def explain(self) -> LinkError:
        """Returns an error that says why the program's output ended."""
        await self._ends_within(_EXPLANATION_SECONDS)
        self._read_stderr()
        code = self._process.returncode
        ending = f"was killed by signal {-code}" if code and code < 0 else f"exited with code {code}"
        words = self._stderr_tail.decode(errors="replace").strip()
        name = "the local agent" if self._local else "the command"
        message = f"{name} {'closed its output' if code is None else ending}{words and ': '}{words}"
        return LinkError(message, permanent=self._local or code in (126, 127))

    async def end(self) -> None:
        """Waits for the program to exit, as an agent does when its input ends.

        A program that keeps running is signalled.
        """
        try:
            for seconds, number in (_EXIT_SECONDS, signal.SIGTERM), (_KILL_SECONDS, signal.SIGKILL):
                if await self._ends_within(seconds):
                    return
                try:
                    # The program has not been reaped yet, so its group's id cannot have been reused.
                    os.killpg(self._process.pid, number)
                except OSError:
                    self._process.send_signal(number)
            await self._ends_within(_KILL_SECONDS)
        finally:
            asyncio.get_running_loop().remove_reader(self._stderr)
            self._stderr.close()

    async def _ends_within(self, seconds: float) -> bool:
        for _ in range(int(seconds / _POLL_SECONDS)):
            if self._process.poll() is not None:
                return True
            await asyncio.sleep(_POLL_SECONDS)
        return False

    def _read_stderr(self) -> None:
        with contextlib.suppress(OSError):
            words = self._stderr.recv(1 << 18)
            self._stderr_tail = (self._stderr_tail + words)[-_KEPT_STDERR_BYTES:]
            if not words:
                asyncio.get_running_loop().remove_reader(self._stderr)


def run_program(target: Target) -> tuple[socket.socket, Program]:
    local = target.kind == "local"
    if os.name != "posix" or (local and sys.platform != "linux"):
        raise LinkError(f"{target.kind}: does not work on {sys.platform}", permanent=True)
    env = None
    # A new session keeps Ctrl-C from reaching the program, so that the caller can handle it. But a command that may
    # prompt for a password needs the controlling terminal, so it keeps that, and ignores Ctrl-C.
    prompts = _MAY_PROMPT.search(target.address) is not None
    argv = ["/bin/sh", "-c", f"trap '' INT QUIT; {target.address}" if prompts else target.address]
    if local:
        agent = os.environ.get("GUESTWIRE_LOCAL_AGENT") or "guestwire-agent"
        argv = [agent, "--listen", "stdio:", "--workspace", os.getcwd()]
        # Drop the settings meant for this machine's own agent, such as its state directory.
        env = {name: value for name, value in os.environ.items() if not name.startswith("GUESTWIRE_AGENT_")}
    ours, theirs = socket.socketpair()
    stderr, their_stderr = socket.socketpair()
    with theirs, their_stderr:
        try:
            stdio, log = theirs.fileno(), their_stderr.fileno()
            process = subprocess.Popen(
                argv, stdin=stdio, stdout=stdio, stderr=log, env=env, start_new_session=not prompts
            )
        except OSError as cause:
            ours.close()
            stderr.close()
            remedy = ": put guestwire-agent on PATH, or its path in GUESTWIRE_LOCAL_AGENT" if local else ""
            raise LinkError(f"{argv[0]} could not be run ({cause.strerror}){remedy}", permanent=True) from cause
    return ours, Program(process, stderr, local=local)
