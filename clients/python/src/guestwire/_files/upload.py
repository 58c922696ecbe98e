"""Writes a file in one call, or in pieces as `WriteRequest` in files.proto lays down."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from typing import BinaryIO

from .._errors import invalid
from .._options import Data
from .._requests import to_bytes
from .._tasks import Crew, background, finishes
from .._wire.calls import Rpc
from .._wire.channel import Channel
from .._wire.retries import Retries
from ..v1 import files_pb2 as pb

Content = Data | BinaryIO | Iterable[Data] | AsyncIterable[Data]

_PIECE_BYTES = 1 << 20
_PIECES_AT_ONCE = 4
_ABORT_SECONDS = 3
# The last piece may have to wait for the disk.
_LAST_PIECE_HOLD_SECONDS = 600


async def upload(channel: Channel, first: pb.WriteRequest, content: Content) -> pb.FileInfo:
    """`first` has the id, the path and the options."""
    pieces = _pieces(content)
    reading: asyncio.Task[bytes] | None = None
    offset = 0

    async def send(request: pb.WriteRequest) -> pb.FileInfo:
        hold = 0 if request.more else _LAST_PIECE_HOLD_SECONDS
        return (await channel.call(Rpc.write, request, hold=hold)).file

    async def next_piece() -> bytes:
        return await anext(pieces, b"")

    first.data = data = await next_piece()
    first.more = len(data) == _PIECE_BYTES
    if not first.more:
        return await send(first)
    try:
        await send(first)
        async with Crew(_PIECES_AT_ONCE) as crew:
            while len(data) == _PIECE_BYTES:
                offset += len(data)
                reading = background(next_piece())
                while not await finishes(reading, channel.limit("upload_idle_ms") / 3000):
                    await send(pb.WriteRequest(id=first.id, offset=offset, more=True))
                data = reading.result()
                if len(data) == _PIECE_BYTES:
                    await crew.add(send(pb.WriteRequest(id=first.id, offset=offset, data=data, more=True)))
        return await send(pb.WriteRequest(id=first.id, offset=offset, data=data))
    except BaseException:
        if reading:
            reading.cancel()
        request, briefly = pb.AbortWriteRequest(id=first.id), Retries(channel, _ABORT_SECONDS)
        abort = background(channel.call(Rpc.abort_write, request, retries=briefly))
        await finishes(abort, _ABORT_SECONDS)
        raise


async def _pieces(content: Content) -> AsyncIterator[bytes]:
    """Only the last is short."""
    held = bytearray()
    async for part in _parts(content):
        data = memoryview(to_bytes("content", part))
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
