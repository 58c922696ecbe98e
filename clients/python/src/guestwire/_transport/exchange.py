from __future__ import annotations

import asyncio
from collections import deque
from typing import Protocol

from .._errors import LinkError, OverdueError, VMError, fresh
from .._tasks import Changes

WINDOW_BYTES = 4 << 20
"""The most bytes of one response that may have arrived and not been read."""


class ExchangeOwner(Protocol):
    """What an exchange asks of the connection that carries it, which is a `Session`."""

    def send(self, exchange: Exchange) -> None: ...

    def grant(self, exchange: Exchange, more_bytes: int) -> None: ...

    def reset(self, exchange: Exchange) -> None: ...


class Exchange:
    """The bytes of one call. Its response is granted room only as it is read, so a slow reader holds back no other."""

    def __init__(self, session: ExchangeOwner, number: int, patience: float) -> None:
        self.id = number
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        """With `status`, the head of a response over HTTP/2."""
        self.end_payload = b""
        """The payload of the END that has closed a response in frames."""
        self.unsent_bytes = 0
        self.request_ended = False
        self.response_ended = False
        self.waited = 0.0
        """How much of its patience its reader has used up."""
        self.error: VMError | None = None
        self._session = session
        self._patience = patience
        self._abandoned = False
        self._unsent: deque[memoryview] = deque()
        self._ending = False
        """The request ends after what is unsent."""
        self._unread = bytearray()
        self._owed_window = 0
        self._reader: asyncio.Future[None] | None = None
        self._sent: Changes | None = None

    @property
    def finished(self) -> bool:
        """Nothing more will be sent or received."""
        return self.response_ended or self.error is not None

    def write(self, *pieces: bytes, end: bool = False) -> None:
        if not (self._ending or self.finished):
            self._unsent += [memoryview(piece) for piece in pieces if piece]
            self.unsent_bytes += sum(map(len, pieces))
            self._ending = end
            self._session.send(self)

    async def drain(self) -> None:
        """Waits until what was written has left, or never will."""
        while self.unsent_bytes:
            self._sent = self._sent or Changes()
            await self._sent.wait()

    async def head(self) -> None:
        while not self.status:
            await self._arrival()

    async def read(self) -> bytearray:
        """All that has arrived. It is empty only at the end of a whole response."""
        while not (self._unread or self.response_ended):
            self._grant()
            await self._arrival()
        data, self._unread = self._unread, bytearray()
        self._grant()
        return data

    def close(self, *, over: bool = False) -> None:
        """`over` is for a response that is about to end by itself. A reset would say that it was not received."""
        if self._abandoned:
            return
        self._abandoned = True
        self._unread.clear()
        if over and not self.unsent_bytes:
            self._patience = self.waited = 0
            self.write(end=True)
        else:
            self.abort(LinkError("the call was closed"))

    def abort(self, error: VMError) -> None:
        self.fail(error)
        self._session.reset(self)

    # The session and its wire call the rest.

    def take_unsent(self, count: int) -> list[memoryview]:
        pieces = []
        self.unsent_bytes -= count
        while count:
            piece = self._unsent.popleft()
            if len(piece) > count:
                self._unsent.appendleft(piece[count:])
            pieces.append(piece[:count])
            count -= len(pieces[-1])
        if not self.unsent_bytes:
            self.request_ended = self._ending
            self._stop_sending()
        return pieces

    def on_head(self, headers: dict[bytes, bytes]) -> None:
        self.status, self.headers = int(headers.get(b":status", b"")), headers
        self._wake()

    def on_data(self, data: bytes | memoryview, counted_bytes: int) -> None:
        self._owed_window += counted_bytes
        if not self._abandoned:
            self._unread += data
            self._wake()

    def on_end(self, payload: bytes = b"") -> None:
        self.response_ended, self.end_payload = not self.error, payload
        self._wake()
        self._stop_sending()

    def on_tick(self, seconds: float) -> None:
        """Time is counted in ticks, so a caller that was itself suspended does not blame the peer."""
        if self._reader or self._abandoned:
            self.waited += seconds
        if self.waited > self._patience + seconds:
            self.abort(OverdueError(f"the call got no answer in {self._patience:g} s"))

    def fail(self, error: VMError) -> None:
        """What has arrived can still be read."""
        self.error = self.error or error
        self._wake()
        self._stop_sending()

    def _stop_sending(self) -> None:
        self._unsent.clear()
        self.unsent_bytes = 0
        if self._sent:
            self._sent.notify()

    async def _arrival(self) -> None:
        if self.error:
            raise fresh(self.error)
        self._reader = asyncio.get_running_loop().create_future()
        try:
            await self._reader
        finally:
            self._reader = None

    def _grant(self) -> None:
        if self._owed_window >= WINDOW_BYTES // 4:
            self._session.grant(self, self._owed_window)
            self._owed_window = 0

    def _wake(self) -> None:
        if self._reader and not self._reader.done():
            self._reader.set_result(None)
