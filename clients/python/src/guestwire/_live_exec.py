"""Runs an `exec` that has `on_stdout` or `on_stderr`.

An Exec call gives no output before its end, and an observer can neither slow the program nor be sure to get every byte.
So this kind of `exec` runs as an owner's stream, and the client itself applies the limits and defaults of an Exec.
"""

import asyncio
import codecs
import inspect

from ._errors import GONE, VMError, failure, invalid
from ._exec import full_args, output_limit, overflow_error, result_or_raise
from ._options import ExecOptions, OutputCallback
from ._records import Cut, Record, Result
from ._requests import title_of
from ._spawn import Spawner
from ._stream.remote_execution import RemoteExecution
from ._tasks import await_shielded, background
from ._wire.channel import Channel
from ._wire.recovery import log
from .v1 import process_pb2 as pb

# The owner key for a chosen id. It is fixed, so that a repeat of the call counts as the same owner, and reads the
# output again.
_OWNER_OF_A_CHOSEN_ID = "exec"


async def run_live(channel: Channel, spawner: Spawner, request: pb.ExecRequest, options: ExecOptions) -> Result:
    listeners = {
        "stdout": _Listener("on_stdout", options.get("on_stdout")),
        "stderr": _Listener("on_stderr", options.get("on_stderr")),
    }
    output = _KeptOutput(output_limit(channel, request), request.on_overflow == pb.OVERFLOW_TRUNCATE)
    owner_key = _OWNER_OF_A_CHOSEN_ID if request.id else None
    remote = await spawner.start(_as_spawn(channel, request), {"owner_key": owner_key})
    if request.stdin:
        remote.give_input(request.stdin)
    stopping: asyncio.Task[None] | None = None
    try:
        try:
            while event := await remote.take(None):
                if event.stream == "gap":
                    continue
                fitting = output.add(event.stream, event.data)
                if output.overflowed:
                    stopping = stopping or background(_stop(remote))
                await listeners[event.stream].deliver(fitting)
        except VMError as error:
            # The record says more than the stream's error does, and the caller gets the output so far with it.
            if error.code != "INTERRUPTED" or remote.record.status != "interrupted":
                raise
        for listener in listeners.values():
            await listener.deliver(b"", last=True)
        if stopping:
            await asyncio.shield(stopping)
    except BaseException:
        remote.discard()
        await await_shielded(stopping or background(_stop(remote)))
        raise
    result = output.result(remote.record, request)
    if output.overflowed:
        raise overflow_error(result, output.max_bytes)
    return result_or_raise(result, request, output.max_bytes)


def _as_spawn(channel: Channel, request: pb.ExecRequest) -> pb.SpawnRequest:
    """Gives a stream the defaults of an Exec, and refuses what the backend would refuse of one."""
    for field, size, limit in (
        ("stdin", len(request.stdin), "max_exec_stdin_bytes"),
        ("max_output_bytes", request.max_output_bytes, "max_exec_output_bytes"),
    ):
        if 0 < (most := channel.info.limits[limit]) < size:
            problem = f"{field} has {size} bytes, and {limit} is {most}: use spawn"
            raise failure("INVALID_ARGUMENT", problem, field=field, limit=limit, limit_value=most, started="no")
    known = pb.SpawnRequest.DESCRIPTOR.fields_by_name
    spawn = pb.SpawnRequest(**{field.name: value for field, value in request.ListFields() if field.name in known})
    spawn.open_stdin = bool(request.stdin)
    spawn.after_exit = spawn.after_exit or pb.AFTER_EXIT_LEAVE
    if not (spawn.HasField("timeout_ms") or spawn.no_timeout):
        spawn.timeout_ms = channel.limit("exec_timeout_ms")
    return spawn


async def _stop(remote: RemoteExecution) -> None:
    """Stops the program. A failure is only logged, since the caller is about to get the error that caused the stop."""
    try:
        if remote.record.active or remote.record.has_survivors:
            remote.update_record(await remote.calls.cancel(remote.context.id))
    except VMError as error:
        if error.code not in GONE:
            log.warning(
                "%s could not be stopped, and may run until it counts as abandoned: %r", remote.context.id, error
            )


class _Listener:
    """Hands one stream to a callback as text, and never half a character."""

    def __init__(self, keyword: str, callback: OutputCallback | None) -> None:
        if not (callback is None or callable(callback)):
            raise invalid(keyword, f"is {callback!r}: give a function that takes a piece of text")
        self._callback = callback
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    async def deliver(self, data: bytes, *, last: bool = False) -> None:
        if self._callback and (text := self._decoder.decode(data, last)):
            returned = self._callback(text)
            if inspect.isawaitable(returned):
                await returned


class _Capture:
    """The first and the last bytes of one stream: enough of each for any share of the limit."""

    def __init__(self, max_bytes: int) -> None:
        self.total = 0
        self._half = (max_bytes + 1) // 2
        self._head, self._tail = bytearray(), bytearray()

    def add(self, data: bytes) -> None:
        self.total += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: max(len(self._tail) - self._half, 0)]

    def excerpt(self, share: int) -> tuple[bytes, Cut | None]:
        kept = bytes(self._head + self._tail)
        if self.total <= share:
            return kept, None
        head = (share + 1) // 2
        return kept[:head] + kept[len(kept) - (share - head) :], Cut(head, self.total - share)


class _KeptOutput:
    """Keeps the part of the output that an Exec's answer would hold."""

    def __init__(self, max_bytes: int, may_truncate: bool) -> None:
        self.max_bytes = max_bytes
        self._may_truncate = may_truncate
        self._captures = {"stdout": _Capture(max_bytes), "stderr": _Capture(max_bytes)}
        self._dropped = {"stdout": 0, "stderr": 0}

    @property
    def overflowed(self) -> bool:
        """The program must be stopped."""
        return any(self._dropped.values())

    def add(self, stream: str, data: bytes) -> bytes:
        """Returns the part of `data` that is within the output limit."""
        room = self.max_bytes - sum(capture.total for capture in self._captures.values())
        fitting = data if self._may_truncate else data[:room]
        self._captures[stream].add(fitting)
        self._dropped[stream] += len(data) - len(fitting)
        return fitting

    def result(self, record: Record, request: pb.ExecRequest) -> Result:
        # Each stream has half of the limit, and whatever the other does not need.
        limit, captures = self.max_bytes, self._captures
        stdout, stdout_cut = self._excerpt("stdout", max((limit + 1) // 2, limit - captures["stderr"].total))
        stderr, stderr_cut = self._excerpt("stderr", max(limit // 2, limit - captures["stdout"].total))
        args, title = full_args(request, record), title_of(request)
        return Result(stdout, stderr, record, record.exit, stdout_cut, stderr_cut, args, title)

    def _excerpt(self, stream: str, share: int) -> tuple[bytes, Cut | None]:
        data, cut = self._captures[stream].excerpt(share)
        return data, Cut(len(data), self._dropped[stream]) if self._dropped[stream] else cut
