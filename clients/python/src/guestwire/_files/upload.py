"""Writes a file in one call, or in pieces as `WriteRequest` in files.proto lays down."""

import asyncio
import io
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import BinaryIO

from .._errors import VMError, invalid
from .._options import Data
from .._requests import random_id, to_bytes
from .._tasks import Crew, background, cleaning_up, finishes
from .._wire.calls import Rpc
from .._wire.retries import Retries
from ..v1 import files_pb2 as pb
from .changes import Changes

Content = Data | BinaryIO | Iterable[Data] | AsyncIterable[Data]

_PIECE_BYTES = 1 << 20
_PIECES_AT_ONCE = 4
_ABORT_SECONDS = 3
_MIN_CALL_BYTES = 16 << 10
# How often an upload is begun before its loss is reported.
_MAX_BEGINNINGS = 10


class _Calls:
    """The Write calls of one file.

    A call that is cut short counts for nothing, so they shrink at each lost connection, until they fit into the life
    of one, and at each refusal. They grow again with each answer.
    """

    def __init__(self, changes: Changes, heading: pb.WriteRequest) -> None:
        self._changes = changes
        self._heading = heading
        message_bytes = changes.channel.info.limits["max_message_bytes"] or 2 * _PIECE_BYTES
        self._bytes = self._max_bytes = max(1, min(_PIECE_BYTES, message_bytes // 2, changes.budget_bytes // 16))

    async def send(self, data: bytes, offset: int, *, more: bool) -> pb.WriteResponse:
        at = end = 0

        def next_request() -> pb.WriteRequest:
            nonlocal end
            end = min(len(data), at + self._bytes)
            request = pb.WriteRequest(id=self._heading.id, offset=offset + at, data=data[at:end])
            request.more = more or end < len(data)
            if offset + at == 0:
                request.MergeFrom(self._heading)
            return request

        while True:
            answer = await self._changes.send(Rpc.write, next_request, lambda: self._resize(1 / 2))
            self._resize(9 / 8)
            # With `file`, an earlier and longer attempt at this last piece has already ended the upload.
            if (at := end) == len(data) or answer.HasField("file"):
                return answer

    def _resize(self, factor: float) -> None:
        self._bytes = min(self._max_bytes, max(_MIN_CALL_BYTES, int(self._bytes * factor)))


async def upload(changes: Changes, heading: pb.WriteRequest, content: Content) -> pb.WriteResponse:
    """`heading` has the path and the options. Text, bytes and a file that can seek are sent again if need be."""
    if isinstance(content, Data):
        return await upload_rereading(changes, heading, lambda: content)
    if isinstance(content, io.BytesIO | io.BufferedReader | io.BufferedRandom | io.FileIO) and content.seekable():
        return await upload_rereading(changes, heading, _rereading(content))
    return await _upload_once(changes, heading, content)


async def upload_rereading(changes: Changes, heading: pb.WriteRequest, read: Callable[[], Content]) -> pb.WriteResponse:
    """Begins again if the backend loses the upload. Each call of `read` gives the content from its start."""
    for _ in range(_MAX_BEGINNINGS - 1):
        try:
            return await _upload_once(changes, heading, read())
        except VMError as error:
            # With this field the backend says that it has lost the upload, and has not written the file.
            if error.code != "INTERRUPTED" or error.detail.field != "id":
                raise
    return await _upload_once(changes, heading, read())


def _rereading(file: BinaryIO) -> Callable[[], Iterator[bytes]]:
    # The thread of an upload that was lost may still be reading, so each read says where it begins.
    start, lock = file.tell(), threading.Lock()

    def read() -> Iterator[bytes]:
        offset = start
        while True:
            with lock:
                file.seek(offset)
                data = file.read(_PIECE_BYTES)
            if not data:
                return
            offset += len(data)
            yield data

    return read


async def _upload_once(changes: Changes, heading: pb.WriteRequest, content: Content) -> pb.WriteResponse:
    heading.id = random_id()
    channel, send, pieces = changes.channel, _Calls(changes, heading).send, _pieces(content)
    reading: asyncio.Task[bytes] | None = None
    offset = 0

    async def next_piece() -> bytes:
        return await anext(pieces, b"")

    data = await next_piece()
    try:
        if len(data) == _PIECE_BYTES:
            await send(data, 0, more=True)
        async with Crew(_PIECES_AT_ONCE) as crew:
            while len(data) == _PIECE_BYTES:
                offset += len(data)
                reading = background(next_piece())
                while not await finishes(reading, channel.limit("upload_idle_ms") / 3000):
                    await send(b"", offset, more=True)
                data = reading.result()
                if len(data) == _PIECE_BYTES:
                    await crew.add(send(data, offset, more=True))
        return await send(data, offset, more=False)
    except BaseException as error:
        if reading:
            reading.cancel()
        if isinstance(error, VMError) and error.code == "UNAVAILABLE" and not offset:
            raise
        request, briefly = pb.AbortWriteRequest(id=heading.id), Retries(channel, _ABORT_SECONDS)
        abort = background(channel.call(Rpc.abort_write, request, retries=briefly))
        with cleaning_up():
            await finishes(abort, _ABORT_SECONDS)
        raise


async def _pieces(content: Content) -> AsyncIterator[bytes]:
    """Only the last is short."""
    held = bytearray()
    async for part in _parts(content):
        whole = to_bytes("content", part)
        if not held and len(whole) == _PIECE_BYTES:
            yield whole
            continue
        data = memoryview(whole)
        while len(held) + len(data) >= _PIECE_BYTES:
            missing = _PIECE_BYTES - len(held)
            yield b"".join((held, data[:missing]))
            held, data = bytearray(), data[missing:]
        held += data
    yield bytes(held)


async def _parts(content: Content) -> AsyncIterator[Data]:
    if isinstance(content, Data):
        yield content
    elif isinstance(content, AsyncIterable):
        async for part in content:
            yield part
    elif isinstance(content, Iterable) or hasattr(content, "read"):
        read = getattr(content, "read", None)
        source = iter(lambda: read(_PIECE_BYTES) or None, None) if read else iter(content)
        # On a thread, since a source may block, or itself make blocking calls.
        while parts := await asyncio.to_thread(_gather, source):
            for part in parts:
                yield part
    else:
        raise invalid("content", f"is of type {type(content).__name__}: give str, bytes, a binary file or an iterable")


def _gather(source: Iterable[Data]) -> list[bytes]:
    parts, size = [], 0
    for part in source:
        parts.append(to_bytes("content", part))
        size += len(parts[-1]) or 1
        if size >= _PIECE_BYTES:
            break
    return parts
