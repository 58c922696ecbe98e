"""Reads what is copied from the host. A file that changes meanwhile gives one whole content, or INTERRUPTED."""

import asyncio
import os
import time
import zlib
from collections.abc import AsyncGenerator, Iterator
from typing import BinaryIO

from .._errors import failure

_READ_BYTES = 1 << 20
# Many kernels stamp files from a clock that moves in ticks, so a change this soon after another may leave no trace.
_CLOCK_TICK_SECONDS = 0.05


def has_holes(found: os.stat_result) -> bool:
    return getattr(found, "st_blocks", found.st_size) * 512 < found.st_size


def without_waiting(path: str, flags: int) -> int:
    """An opener for a file that was listed earlier, since a FIFO may have taken its place."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def read_steadily(file: BinaryIO, path: str) -> Iterator[bytes]:
    """Times cannot tell an append from a rewrite, so a file that may have changed is read a second time.

    If both reads agree, the file held those bytes between them.
    """
    before, opened_at = os.fstat(file.fileno()), time.time()
    length = checksum = 0
    # What is appended from here on is left out, or a busy writer could keep the copy going for ever. A file in /proc
    # has no size to go by.
    for data in _pieces(file, before.st_size or 1 << 63):
        length, checksum = length + len(data), zlib.crc32(data, checksum)
        yield data
    after = os.fstat(file.fileno())
    # The kernel's own files differ at every read, and have no blocks.
    settled = abs(opened_at - before.st_ctime) > _CLOCK_TICK_SECONDS or getattr(after, "st_blocks", None) == 0
    if settled and _version(after) == _version(before):
        return
    file.seek(0)
    again = 0
    for data in _pieces(file, length):
        again = zlib.crc32(data, again)
    if min(after.st_size, length) < before.st_size or again != checksum:
        raise failure("INTERRUPTED", f"on the host: {path!r} changed while it was read: copy it again", path=path)


async def read_pipe(path: str) -> AsyncGenerator[bytes, None]:
    """Waits on the event loop and not on a thread, which nothing could stop."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        while True:
            readable.clear()
            loop.add_reader(descriptor, readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(descriptor)
            try:
                data = os.read(descriptor, _READ_BYTES)
            except BlockingIOError:
                continue
            if not data:
                return
            yield data
    finally:
        os.close(descriptor)


def _pieces(file: BinaryIO, left: int) -> Iterator[bytes]:
    while left and (data := file.read(min(left, _READ_BYTES))):
        left -= len(data)
        yield data


def _version(found: os.stat_result) -> tuple[int, int, int]:
    return found.st_size, found.st_ctime_ns, found.st_mtime_ns
