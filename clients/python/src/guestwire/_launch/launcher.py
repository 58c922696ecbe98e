"""Runs a launcher's process under supervisor.sh, which stops it even if this process is killed."""

import asyncio
import contextlib
import importlib.resources
import math
import os
import re
import signal
import socket
import subprocess
import weakref
from collections.abc import Callable

from .._errors import VMError, host_errors
from .._tasks import cleaning_up, finishes

_MAX_LINE_BYTES = 8192
_KEPT_OUTPUT_BYTES = 4096
_READ_BYTES = 1 << 16
_LONGEST_SLEEP_SECONDS = 2**31 - 1
# After the grace period, supervisor.sh takes 5 s from SIGTERM to SIGKILL. The rest allows for a busy machine.
_KILL_SECONDS = 15
# How long to wait, after the launcher exits, for its last output and for answers that the guest had already sent.
_LAST_OUTPUT_SECONDS = 1
_KILLED_STATUS = 128 + 9
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_BLANK = b" \t\r\n"

_launcher_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_inherited_sockets() -> None:
    """Runs in a forked child, which must neither keep its parent's guests alive nor be able to stop them."""
    for inherited in list(_launcher_sockets):
        inherited.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_sockets)


class Launcher:
    """A running launcher. It uses callbacks and no task, so it still works while a closing loop cancels all tasks."""

    def __init__(self, argv: list[str], env: dict[str, str], grace: float) -> None:
        self._loop = asyncio.get_running_loop()
        self.first_line: asyncio.Future[str] = self._loop.create_future()
        """The first non-blank line of its stdout. A line that is too long to be a target is cut short."""
        self.ended: asyncio.Future[None] = self._loop.create_future()
        """Done once the launcher has ended and its last output has been read. Its children may still be ending."""
        self.status: int | None = None
        """The exit status in a shell's form. None while the launcher runs, or if its whole group was killed."""
        self._gone: asyncio.Future[None] = self._loop.create_future()
        self._grace = min(grace, _LONGEST_SLEEP_SECONDS)
        self._unfinished_line = self._last_output = self._status_line = b""
        self._open: set[socket.socket] = set()

        script = importlib.resources.files(__package__).joinpath("supervisor.sh").read_text()
        with host_errors(), contextlib.ExitStack() as theirs, contextlib.ExitStack() as on_failure:
            pairs = []
            for _ in range(3):
                near, far = socket.socketpair()
                pairs.append((on_failure.enter_context(near), theirs.enter_context(far).fileno()))
            (self._control, stdin), (printed, stdout), (complaints, stderr) = pairs
            _launcher_sockets.update(near for near, _ in pairs)
            command = ["/bin/sh", "-c", script, "launcher", str(math.ceil(self._grace)), *argv]
            self._shell = subprocess.Popen(
                command, stdin=stdin, stdout=stdout, stderr=stderr, env=env, start_new_session=True
            )
            on_failure.pop_all()
        self._follow(self._control, self._take_status)
        self._follow(printed, self._take_stdout)
        self._follow(complaints, self._keep)

    def ending(self) -> str:
        return "the launcher was killed" if self.status is None else f"the launcher exited with code {self.status}"

    def with_output(self, message: str) -> str:
        """Appends the end of the launcher's output to an error message, without any control characters."""
        words = (self._last_output + self._unfinished_line).decode(errors="replace")
        words = _CONTROL_CHARACTERS.sub("", words).strip()
        return f"{message}. Its last words:\n{words}" if words else message

    def interrupt(self) -> None:
        """Asks the supervisor to stop the launcher. The stop continues even if this process dies."""
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    async def stop(self) -> VMError | None:
        """Stops the launcher and waits for it. Returns an error if it had to be killed."""
        was_running = self.status is None and not self.ended.done()
        self.interrupt()
        with cleaning_up():
            await finishes(self._gone, self._grace + _KILL_SECONDS)
        for source in list(self._open):
            self._close(source)
        if not was_running or self.status not in (None, _KILLED_STATUS):
            return None
        problem = f"the launcher did not end within {self._grace:g} s and was killed, so its guest may be left"
        return VMError("TIMED_OUT", self.with_output(f"{problem}: raise stop_grace if it needs longer"))

    def _follow(self, source: socket.socket, take: Callable[[bytes], None]) -> None:
        def read() -> None:
            try:
                data = source.recv(_READ_BYTES)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if data:
                take(data)
            else:
                self._close(source)

        source.setblocking(False)
        self._open.add(source)
        self._loop.add_reader(source, read)

    def _close(self, source: socket.socket) -> None:
        self._loop.remove_reader(source)
        source.close()
        self._open.remove(source)
        if not self._open:
            # By now the process group has killed itself, unless it was suspended. Its leader has not been reaped yet,
            # so the group's id cannot have been reused.
            with contextlib.suppress(OSError):
                os.killpg(self._shell.pid, signal.SIGKILL)
            self._shell.wait()
            self._gone.set_result(None)
            self._announce_end()

    def _take_stdout(self, data: bytes) -> None:
        if self.first_line.done():
            return self._keep(data)
        text = (self._unfinished_line + data).removeprefix(b"\xef\xbb\xbf").lstrip(_BLANK)
        line, newline, rest = text.partition(b"\n")
        if newline or len(line) > _MAX_LINE_BYTES:
            self._unfinished_line = b""
            self.first_line.set_result(os.fsdecode(line[:_MAX_LINE_BYTES].rstrip(_BLANK)))
            self._keep(rest)
        else:
            self._unfinished_line = line

    def _keep(self, data: bytes) -> None:
        self._last_output = (self._last_output + data)[-_KEPT_OUTPUT_BYTES:]

    def _take_status(self, data: bytes) -> None:
        self._status_line += data
        if self._status_line.endswith(b"\n"):
            self.status = int(self._status_line)
            self.interrupt()
            self._loop.call_later(_LAST_OUTPUT_SECONDS, self._announce_end)

    def _announce_end(self) -> None:
        if not self.ended.done():
            self.ended.set_result(None)
