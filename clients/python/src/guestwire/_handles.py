"""The handles of streamed executions."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from ._convert import error_of_no_exit
from ._errors import GONE, VMError, failure
from ._keywords import names_nearest_keyword
from ._options import Data, Scope
from ._ports import Port, address_field
from ._reader import Reader
from ._ready import output_condition, wait_until_ready
from ._records import Exit, Output, Record
from ._requests import to_bytes
from ._stream.output import StreamName, log_order
from ._stream.remote_execution import RemoteExecution
from ._tasks import await_shielded, background, within
from ._wire.calls import Rpc
from ._wire.codec import build
from .v1 import process_pb2 as pb

H = TypeVar("H", bound="Handle")


class Handle:
    """What a child and a terminal have in common."""

    def __init__(
        self, remote: RemoteExecution, on_gap: Callable[[Output], object] | None, *, from_history: bool = False
    ) -> None:
        self._remote = remote
        self._on_gap = on_gap
        self._from_history = from_history
        """The application asked for whatever history is kept, so output that was dropped before that is not a gap."""
        self._told_gaps_to = (0, False)

    @property
    def id(self) -> str:
        return self._remote.context.id

    @property
    def pid(self) -> int | None:
        return self.record.pid

    @property
    def owner_key(self) -> str | None:
        """None for an observer, and for a detached execution."""
        return self._remote.context.owner_key or None

    @property
    def record(self) -> Record:
        """The newest record that this handle has seen."""
        return self._remote.record

    @names_nearest_keyword
    async def wait(self, timeout: float | None = None) -> Exit:
        """Waits until the program has exited, even if its output is unread.

        After `timeout` it raises TimeoutError, and the program runs on.
        """
        if not self._remote.exit:
            await within(timeout, self._remote.wait_for("exit"), f"the exit of {self.id}")
        self._remote.result_taken()
        if not self._remote.exit:
            raise error_of_no_exit(self.record)
        return self._remote.exit

    @names_nearest_keyword
    async def result(self, timeout: float | None = None) -> Record:
        """Waits for the final record, whatever its status. After `timeout` it raises TimeoutError and stops nothing."""
        if self.record.active:
            await within(timeout, self._remote.wait_for("result"), f"the end of {self.id}")
        self._remote.result_taken()
        return self.record

    @names_nearest_keyword
    async def wait_for_port(self, port: Port, timeout: float = 30) -> None:
        """Returns once the program listens on the port. If the program ends first, it raises INVALID_STATE at once.

        That error and TIMED_OUT both have the last output, in their message and in `detail.result`.
        """
        context = self._remote.context
        await wait_until_ready(context, address_field(context.channel, port), f"listen on {port!r}", timeout)

    @names_nearest_keyword
    async def wait_for_output(self, pattern: str | re.Pattern[str], timeout: float = 30, *, cursor: int = 0) -> str:
        """Returns the first line of either stream that holds a text, or matches a regular expression.

        The guest searches, with RE2, so the streams stay unread. Lines that had ended before `cursor` do not count.
        It fails as `wait_for_port` does.
        """
        sign = output_condition(pattern)
        wanted = f"print {pattern!r}" if isinstance(pattern, str) else f"print a match for {pattern.pattern!r}"
        return await wait_until_ready(self._remote.context, sign, wanted, timeout, cursor)

    async def events(self) -> AsyncIterator[Output]:
        """Both streams and any gaps, in log order. Use either this or the byte streams.

        Leaving the loop drops nothing: a later call goes on from there.
        """
        while event := await self._remote.take(None):
            yield event

    async def ack(self, cursor: int) -> None:
        """With `manual_ack`, tells the guest that the log up to `cursor` is safe with the caller."""
        self._remote.acknowledge(cursor)

    @names_nearest_keyword
    async def send_signal(self, signal: str | int = "SIGTERM", *, scope: Scope = "process") -> bool:
        """Sends a signal exactly once, and says whether any process got it."""
        return await self._remote.calls.send_signal(self.id, signal, scope=scope)

    @names_nearest_keyword
    async def terminate(self, *, scope: Scope = "process") -> bool:
        """Sends SIGTERM."""
        return await self.send_signal("SIGTERM", scope=scope)

    @names_nearest_keyword
    async def kill(self, *, scope: Scope = "process") -> bool:
        """Sends SIGKILL."""
        return await self.send_signal("SIGKILL", scope=scope)

    @names_nearest_keyword
    async def cancel(self, *, kill_grace: float | None = None, wait: bool = True) -> Record:
        """Stops the whole tree, and returns the final record."""
        record = await self._remote.calls.cancel(self.id, kill_grace=kill_grace, wait=wait)
        self._remote.update_record(record)
        if not record.active:
            self._remote.result_taken()
        return record

    async def detach(self) -> None:
        """Gives up ownership and stops reading. The execution runs on, also after `dispose`.

        This handle's output ends with what it has received. Waiting, signals and `cancel` still work.
        """
        await self._remote.detach()

    async def __aenter__(self: H) -> H:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await await_shielded(background(self._leave()))
        except VMError as error:
            if error.code not in GONE:
                raise

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self.record.status}>"

    async def _leave(self) -> None:
        if not self._remote.started_and_owned:
            return await self.detach()
        self._remote.output.drop("stdout", "stderr")
        if self.record.active or self.record.has_survivors:
            await self.cancel()
        self._remote.result_taken()

    def _reader(self, stream: StreamName) -> Reader:
        remote = self._remote

        async def pull() -> bytes:
            while event := await remote.take(stream):
                if event.data:
                    return b"".join([event.data, *remote.output.take_more(stream)])
                self._pass_gap(event)
            return b""

        return Reader(pull, lambda: remote.output.drop(stream))

    def _pass_gap(self, gap: Output) -> None:
        if self._on_gap:
            if log_order(gap) > self._told_gaps_to:
                self._told_gaps_to = log_order(gap)
                self._on_gap(gap)
        elif gap.size_unknown:
            raise failure(
                "INTERRUPTED",
                f"the agent ended while {self.id} was running, and an unknown amount of its output is missing",
                execution_id=self.id,
                started="yes",
                missing_bytes=gap.missing_bytes,
                cursor=gap.cursor,
            )
        elif not (self._from_history and gap.cursor == gap.missing_bytes):
            raise failure(
                "EXPIRED",
                f"{gap.missing_bytes} bytes of the output of {self.id}, before cursor {gap.cursor}, are no longer "
                "kept: read again to go on past the gap, pass on_gap, or raise retain_bytes",
                execution_id=self.id,
                started="yes",
                missing_bytes=gap.missing_bytes,
                cursor=gap.cursor,
            )


class Writer:
    """A program's input."""

    def __init__(self, remote: RemoteExecution, *, read_only: bool) -> None:
        self._remote = remote
        self._read_only = read_only

    async def write(self, data: Data) -> None:
        """Writes at the pace at which the program reads. Raises IO_FAILED (EPIPE) once the program has closed its
        input.
        """
        self._check()
        await self._remote.input.write(to_bytes("data", data))

    async def close(self) -> None:
        """Ends the input, and returns once the guest has all of it."""
        self._check()
        await self._remote.input.end()

    def _check(self) -> None:
        if self._read_only:
            id = self._remote.context.id
            raise failure("INVALID_STATE", f"{id} was attached read-only", execution_id=id)


class Child(Handle):
    """A running program, in the manner of `subprocess.Popen`. If its output is not read, the program blocks in the end.

    Leaving its `with` block stops the execution if this handle started it and still owns it, and otherwise detaches.
    """

    def __init__(self, remote: RemoteExecution, on_gap: Callable[[Output], object] | None, *, read_only: bool) -> None:
        super().__init__(remote, on_gap)
        self.stdin = Writer(remote, read_only=read_only)
        self.stdout: Reader = self._reader("stdout")
        self.stderr: Reader = self._reader("stderr")

    @names_nearest_keyword
    async def communicate(self, input: Data | None = None) -> tuple[bytes, bytes]:
        """Writes `input` and ends it, while it reads all of stdout and stderr. Nothing bounds their size."""
        if input is not None:
            self.stdin._check()
        if not self.stdin._read_only:
            self._remote.input.give_all(to_bytes("input", input or b""))
        stderr = background(self.stderr.read())
        try:
            return await self.stdout.read(), await stderr
        finally:
            stderr.cancel()


class Terminal(Handle):
    """A program with a terminal. `output` is what the terminal shows, and iterating gives that in pieces.

    Leaving its `with` block stops the execution if this handle started it and still owns it, and otherwise detaches.
    """

    def __init__(
        self, remote: RemoteExecution, on_gap: Callable[[Output], object] | None, *, read_only: bool, from_history: bool
    ) -> None:
        super().__init__(remote, on_gap, from_history=from_history)
        self.output: Reader = self._reader("stdout")
        self._keys = Writer(remote, read_only=read_only)
        self._resizing = asyncio.Lock()
        remote.output.drop("stderr")

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self.output.chunks()

    async def write(self, data: Data) -> None:
        await self._keys.write(data)

    async def resize(self, cols: int, rows: int) -> None:
        self._keys._check()
        context = self._remote.context
        # One at a time, so that the last size wins.
        async with self._resizing:
            request = build(pb.ResizeRequest, cols=cols, rows=rows, **context.caller)
            await context.channel.call(Rpc.resize, request)

    async def close(self) -> None:
        """Hangs up, which sends the session SIGHUP. An observer only stops reading."""
        if self._keys._read_only:
            return await self.detach()
        if self.record.active:
            context = self._remote.context
            await self._remote.input.flush()
            request = pb.WriteInputRequest(hang_up=True, wait_ms=0, **context.caller)
            await context.channel.call(Rpc.write_input, request)
