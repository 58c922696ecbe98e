"""Tracks the programs of the SDK's shell tool.

They keep running between the model's calls, which name them by number.
"""

import asyncio
import codecs
import contextlib
import time
from typing import cast

from agents.sandbox.errors import PtySessionNotFoundError
from agents.sandbox.session.pty_types import (
    PTY_PROCESSES_MAX,
    PtyExecUpdate,
    allocate_pty_process_id,
    clamp_pty_yield_time_ms,
    process_id_to_prune_from_meta,
    resolve_pty_write_yield_time_ms,
    truncate_text_by_tokens,
)

from .. import aio
from .._errors import GONE, VMError, failure
from .._guest_source import shell_exit_code
from .._options import SpawnOptions, StartOptions
from .._records import Result
from .._starts import CALLS_AT_ONCE
from .._tasks import await_shielded, background, finishes, run_all

# Of the output since the model's last call, this many characters are kept from the start, and as many from the end.
_KEPT_CHARACTERS = 512 << 10
# The SDK's own defaults for how long a call waits.
_START_YIELD_SECONDS = 10
_WRITE_YIELD_SECONDS = 0.25
# The SDK's tool recognizes this error by its exact words.
_NO_INPUT = "stdin is not available for this process"


class Processes:
    def __init__(self) -> None:
        self._table: dict[int, _Process] = {}

    async def start(self, vm: aio.VM, argv: list[str], tty: bool, start: StartOptions) -> int:
        while len(self._table) >= PTY_PROCESSES_MAX:
            uses = [(number, each.last_used, each.ending.done()) for number, each in self._table.items()]
            await self._stop(process_id_to_prune_from_meta(uses) or uses[0][0])
        # A line such as `server &` ends when its shell does, and the server runs on until the session is shut down.
        options: SpawnOptions = {"after_exit": "leave", "merge_stderr": not tty}
        options.update(cast(SpawnOptions, start))
        handle = await (vm.terminal(argv, **options) if tty else vm.spawn(argv, stdin=False, **options))
        number = allocate_pty_process_id(set(self._table))
        self._table[number] = _Process(handle)
        return number

    async def first_update(self, number: int, yield_seconds: float | None, max_tokens: int | None) -> PtyExecUpdate:
        wanted = _START_YIELD_SECONDS if yield_seconds is None else yield_seconds
        try:
            return await self._update(number, clamp_pty_yield_time_ms(int(wanted * 1000)), max_tokens)
        except asyncio.CancelledError:
            # The caller has not been given the number yet, so nobody else could stop the program.
            await await_shielded(background(self._stop(number)))
            raise

    async def next_update(
        self, number: int, keys: str, yield_seconds: float | None, max_tokens: int | None
    ) -> PtyExecUpdate:
        if keys:
            self._find(number).type(keys)
        wanted = _WRITE_YIELD_SECONDS if yield_seconds is None else yield_seconds
        yield_ms = resolve_pty_write_yield_time_ms(yield_time_ms=int(wanted * 1000), input_empty=not keys)
        return await self._update(number, yield_ms, max_tokens)

    async def stop_all(self) -> None:
        stops = [process.stop for process in self._table.values()]
        self._table.clear()
        await await_shielded(background(run_all(list(stops), CALLS_AT_ONCE)))

    def forget_all(self) -> None:
        """Forgets every program without stopping it, for when the VM is disposed of, which stops them all."""
        self._table.clear()

    def _find(self, number: int) -> "_Process":
        if number not in self._table:
            raise PtySessionNotFoundError(session_id=number)
        return self._table[number]

    async def _update(self, number: int, yield_ms: int, max_tokens: int | None) -> PtyExecUpdate:
        process = self._find(number)
        process.last_used = time.monotonic()
        exit_code = None
        if await finishes(process.ending, yield_ms / 1000):
            self._table.pop(number, None)
            exit_code = process.ending.result()
        text, token_count = truncate_text_by_tokens(process.unread.take(), max_tokens)
        return PtyExecUpdate(number if exit_code is None else None, text.encode(), exit_code, token_count)

    async def _stop(self, number: int) -> None:
        if process := self._table.pop(number, None):
            await process.stop()


class _Process:
    """One program. Its output is read continuously, so a server that logs is not blocked between the model's calls."""

    def __init__(self, handle: aio.Child | aio.Terminal) -> None:
        self._handle = handle
        self._typing = asyncio.Lock()
        self.unread = _Unread()
        self.last_used = time.monotonic()
        self.ending = background(self._read_to_the_end())

    def type(self, keys: str) -> None:
        """Sends keys in the background, since the program may never read them."""
        if not isinstance(terminal := self._handle, aio.Terminal):
            raise RuntimeError(_NO_INPUT)
        data = keys.encode(errors="replace")

        async def write() -> None:
            # A write fails only if the program has closed its input or is lost. The next update reports that.
            async with self._typing:
                with contextlib.suppress(VMError):
                    await terminal.write(data)

        background(write())

    async def stop(self) -> None:
        try:
            await self._handle.cancel()
        except VMError as error:
            if error.code not in GONE:
                raise

    async def _read_to_the_end(self) -> int:
        handle = self._handle
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        async for data in (handle.output if isinstance(handle, aio.Terminal) else handle.stdout).chunks():
            self.unread.add(decoder.decode(data))
        self.unread.add(decoder.decode(b"", final=True))
        record = await handle.result()
        if record.status != "exited":
            problem = f"the command did not end by itself (status: {record.status}, cause: {record.cause})"
            raise failure("ABORTED", problem, execution_id=record.id, started="yes")
        return cast(int, shell_exit_code(Result(b"", b"", record, record.exit)))


class _Unread:
    """Buffers unread output, and keeps only its head and its tail if it grows too large."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._size = 0
        self._left_out = 0

    def add(self, text: str) -> None:
        self._pieces.append(text)
        self._size += len(text)
        if self._size > 4 * _KEPT_CHARACTERS:
            self._cut()

    def take(self) -> str:
        text = self._cut()
        if self._left_out:
            notice = f"\n[{self._left_out} characters of output are left out]\n"
            text = text[:_KEPT_CHARACTERS] + notice + text[_KEPT_CHARACTERS:]
        self._pieces, self._size, self._left_out = [], 0, 0
        return text

    def _cut(self) -> str:
        text = "".join(self._pieces)
        if (excess := len(text) - 2 * _KEPT_CHARACTERS) > 0:
            text = text[:_KEPT_CHARACTERS] + text[-_KEPT_CHARACTERS:]
            self._left_out += excess
        self._pieces, self._size = [text], len(text)
        return text
