"""Writes a file in the guest, as `WriteRequest` in files.proto specifies.

Content that fits into one piece takes a single Write call. Larger content becomes an upload: several Write calls under
one id, each with its offset. The first piece carries the path and the options, and must be answered before any other is
sent. The middle pieces are sent a few at a time. The last piece is sent once all the others are stored, and makes the
backend put the file in place. After a failure, AbortWrite tells the backend to discard the upload.
"""

import asyncio
import io
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import BinaryIO

from .._errors import VMError, invalid
from .._options import Data
from .._requests import random_id, to_bytes
from .._tasks import TaskPool, background, cleaning_up, finishes
from .._wire.calls import Rpc
from .._wire.retries import Retries
from ..v1 import files_pb2 as pb
from .changes import Changes

Content = Data | BinaryIO | Iterable[Data] | AsyncIterable[Data]

_PIECE_BYTES = 1 << 20
_PIECES_AT_ONCE = 4
_ABORT_SECONDS = 3
_MIN_CALL_BYTES = 16 << 10
# How many times an upload is started from scratch before its loss is reported.
_MAX_ATTEMPTS = 10


class _PieceSender:
    """Sends one file's content as Write calls of adaptive size.

    An interrupted call makes no progress, so a call must fit into the lifetime of one connection. The size is therefore
    halved after each lost connection or refusal, and grows again with each answer.
    """

    def __init__(self, changes: Changes, header: pb.WriteRequest) -> None:
        self._changes = changes
        self._header = header
        message_bytes = changes.channel.info.limits["max_message_bytes"] or 2 * _PIECE_BYTES
        self._bytes = self._max_bytes = max(1, min(_PIECE_BYTES, message_bytes // 2, changes.budget_bytes // 16))

    async def send(self, data: bytes, offset: int, *, more: bool) -> pb.WriteResponse:
        at = end = 0

        def next_request() -> pb.WriteRequest:
            nonlocal end
            end = min(len(data), at + self._bytes)
            request = pb.WriteRequest(id=self._header.id, offset=offset + at, data=data[at:end])
            request.more = more or end < len(data)
            if offset + at == 0:
                request.MergeFrom(self._header)
            return request

        while True:
            answer = await self._changes.send(Rpc.write, next_request, lambda: self._resize(1 / 2))
            self._resize(9 / 8)
            # An answer with `file` means that an earlier, longer attempt at the last piece already finished the upload.
            if (at := end) == len(data) or answer.HasField("file"):
                return answer

    def _resize(self, factor: float) -> None:
        self._bytes = min(self._max_bytes, max(_MIN_CALL_BYTES, int(self._bytes * factor)))


async def upload(changes: Changes, header: pb.WriteRequest, content: Content) -> pb.WriteResponse:
    """Writes `content`. `header` has the path and the options. A lost upload is restarted if the content allows it."""
    if isinstance(content, Data):
        return await upload_rereading(changes, header, lambda: content)
    if isinstance(content, io.BytesIO | io.BufferedReader | io.BufferedRandom | io.FileIO) and content.seekable():
        return await upload_rereading(changes, header, _rereading(content))
    return await _upload_once(changes, header, content)


async def upload_rereading(changes: Changes, header: pb.WriteRequest, read: Callable[[], Content]) -> pb.WriteResponse:
    """Restarts the upload if the backend loses it. Each call of `read` returns the content from the beginning."""
    for _ in range(_MAX_ATTEMPTS - 1):
        try:
            return await _upload_once(changes, header, read())
        except VMError as error:
            # INTERRUPTED on the field "id" means that the backend has lost the upload and has not written the file.
            if error.code != "INTERRUPTED" or error.detail.field != "id":
                raise
    return await _upload_once(changes, header, read())


def _rereading(file: BinaryIO) -> Callable[[], Iterator[bytes]]:
    # The thread of a lost upload may still be reading the file, so each read seeks to its own offset under a lock.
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


async def _upload_once(changes: Changes, header: pb.WriteRequest, content: Content) -> pb.WriteResponse:
    header.id = random_id()
    channel, send, pieces = changes.channel, _PieceSender(changes, header).send, _pieces(content)
    reading: asyncio.Task[bytes] | None = None
    offset = 0

    async def next_piece() -> bytes:
        return await anext(pieces, b"")

    data = await next_piece()
    try:
        if len(data) == _PIECE_BYTES:
            await send(data, 0, more=True)
        async with TaskPool(_PIECES_AT_ONCE) as pool:
            while len(data) == _PIECE_BYTES:
                offset += len(data)
                reading = background(next_piece())
                while not await finishes(reading, channel.limit("upload_idle_ms") / 3000):
                    await send(b"", offset, more=True)
                data = reading.result()
                if len(data) == _PIECE_BYTES:
                    await pool.add(send(data, offset, more=True))
        return await send(data, offset, more=False)
    except BaseException as error:
        if reading:
            reading.cancel()
        if isinstance(error, VMError) and error.code == "UNAVAILABLE" and not offset:
            raise
        request, briefly = pb.AbortWriteRequest(id=header.id), Retries(channel, _ABORT_SECONDS)
        abort = background(channel.call(Rpc.abort_write, request, retries=briefly))
        with cleaning_up():
            await finishes(abort, _ABORT_SECONDS)
        raise


async def _pieces(content: Content) -> AsyncIterator[bytes]:
    """Yields the content in pieces of `_PIECE_BYTES`, and then one shorter piece, which may be empty."""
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
        # Read on a thread, since the source may block or may itself make blocking calls of this client.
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
