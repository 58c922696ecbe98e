from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

R = TypeVar("R", bound="Reader")

MAX_LINE_BYTES = 16 << 20


class Reader:
    """A stream of bytes for one reader at a time. Iterating gives lines, as a file does.

    A read that is cancelled loses nothing.
    """

    def __init__(self, pull: Callable[[], Awaitable[bytes]], drop: Callable[[], None]) -> None:
        self._pull = pull
        self._drop = drop
        self._held = bytearray()
        self._searched = 0

    async def read(self, size: int = -1) -> bytes:
        """Returns up to `size` bytes as soon as there are any, or by default all the rest. At the end, returns b""."""
        if size < 0:
            while data := await self._pull():
                self._held += data
            size = len(self._held)
        elif size and not self._held:
            data = await self._pull()
            if len(data) <= size:
                return data
            self._held += data
        return self._take(size)

    async def readline(self, limit: int = MAX_LINE_BYTES) -> bytes:
        """Returns the next line with its newline, or b"" at the end.

        A line longer than `limit` is returned in pieces.
        """
        while not (line := self._held_line(limit)):
            if not limit or not (data := await self._pull()):
                return self._take(limit)
            self._held += data
        return line

    async def chunks(self) -> AsyncIterator[bytes]:
        """Yields pieces of any size, as they arrive."""
        while data := await self.read(MAX_LINE_BYTES):
            yield data

    async def close(self) -> None:
        """Discards the rest of this stream."""
        self._take(len(self._held))
        self._drop()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while line := await self.readline():
            yield line

    async def __aenter__(self: R) -> R:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _held_line(self, limit: int) -> bytes:
        """Returns a buffered line, or b"" if more data has to arrive first. It does not use the event loop."""
        end = self._held.find(b"\n", self._searched, limit) + 1
        if end or len(self._held) >= limit:
            return self._take(end or limit)
        self._searched = len(self._held)
        return b""

    def _take(self, size: int) -> bytes:
        with memoryview(self._held) as held:
            data = bytes(held[:size])
        del self._held[:size]
        self._searched = 0
        return data
