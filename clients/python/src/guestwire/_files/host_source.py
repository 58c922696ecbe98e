"""Reads the host's files for a copy.

If a file changes during the read, the result is either one consistent version of the content or INTERRUPTED.
"""

import asyncio
import os
import time
import zlib
from collections.abc import AsyncGenerator, Iterator
from typing import BinaryIO

from .._errors import failure

_READ_BYTES = 1 << 20
# Many kernels take file times from a coarse clock, so a change this soon after another may not alter the time.
_CLOCK_TICK_SECONDS = 0.05


def has_holes(found: os.stat_result) -> bool:
    return getattr(found, "st_blocks", found.st_size) * 512 < found.st_size


def open_nonblocking(path: str, flags: int) -> int:
    """An opener that adds O_NONBLOCK, so that it cannot hang if a FIFO has replaced the file since it was listed."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def read_consistently(file: BinaryIO, path: str) -> Iterator[bytes]:
    """Yields a file in pieces, and raises INTERRUPTED at the end if they are not one consistent content.

    File times cannot tell an append from a rewrite, so a file that may have changed is read a second time, and the
    checksums of both reads are compared.
    """
    before, opened_at = os.fstat(file.fileno()), time.time()
    length = checksum = 0
    # Stop at the current size, or a busy writer could keep the copy going for ever. A file in /proc reports a size of
    # 0, so such a file is read to its end.
    for data in _pieces(file, before.st_size or 1 << 63):
        length, checksum = length + len(data), zlib.crc32(data, checksum)
        yield data
    after = os.fstat(file.fileno())
    # A file with no blocks, such as one in /proc, may read differently each time, so only its size and times count.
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
    """Reads a pipe through the event loop, because a read that blocks on a thread cannot be cancelled."""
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
