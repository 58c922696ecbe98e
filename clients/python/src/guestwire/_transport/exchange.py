from __future__ import annotations

import asyncio
from collections import deque
from typing import Protocol

from .._errors import LinkError, OverdueError, VMError, fresh
from .._tasks import Notifier

WINDOW_BYTES = 4 << 20
"""The flow-control window: how many bytes of one response may have arrived without being read."""


class ExchangeOwner(Protocol):
    """The methods that an exchange needs from the `Session` that carries it."""

    def send(self, exchange: Exchange) -> None: ...

    def grant(self, exchange: Exchange, more_bytes: int) -> None: ...

    def reset(self, exchange: Exchange) -> None: ...


class Exchange:
    """The request and response bytes of one call.

    The peer is granted more window only as the response is read, so a slow reader never blocks other calls.
    """

    def __init__(self, session: ExchangeOwner, number: int, patience: float) -> None:
        self.id = number
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        """The response's headers. Like `status`, they are set only over HTTP/2."""
        self.end_payload = b""
        """The payload of the END that has closed a response in frames."""
        self.unsent_bytes = 0
        self.request_ended = False
        self.response_ended = False
        self.waited = 0.0
        """For how many seconds the reader has waited. The call is aborted when this exceeds its `patience`."""
        self.error: VMError | None = None
        self._session = session
        self._patience = patience
        self._abandoned = False
        self._unsent: deque[memoryview] = deque()
        self._ending = False
        """True if the request ends after the bytes that are still unsent."""
        self._unread = bytearray()
        self._owed_window = 0
        self._reader: asyncio.Future[None] | None = None
        self._sent: Notifier | None = None

    @property
    def finished(self) -> bool:
        """True if nothing more will be sent or received."""
        return self.response_ended or self.error is not None

    def write(self, *pieces: bytes, end: bool = False) -> None:
        if not (self._ending or self.finished):
            self._unsent += [memoryview(piece) for piece in pieces if piece]
            self.unsent_bytes += sum(map(len, pieces))
            self._ending = end
            self._session.send(self)

    async def drain(self) -> None:
        """Waits until the written bytes have been sent, or the call has failed."""
        while self.unsent_bytes:
            self._sent = self._sent or Notifier()
            await self._sent.wait()

    async def head(self) -> None:
        while not self.status:
            await self._arrival()

    async def read(self) -> bytearray:
        """Returns everything that has arrived. The result is empty only at the end of a complete response."""
        while not (self._unread or self.response_ended):
            self._grant()
            await self._arrival()
        data, self._unread = self._unread, bytearray()
        self._grant()
        return data

    def close(self, *, over: bool = False) -> None:
        """Closes the call, normally with a reset.

        Pass `over` if the response is about to end by itself, since a reset would tell the peer that it was not
        received.
        """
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

    # The methods below are called by the session and its wire.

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
        """Counts waiting time in timer ticks, so that a client that was itself suspended does not blame the peer."""
        if self._reader or self._abandoned:
            self.waited += seconds
        if self.waited > self._patience + seconds:
            self.abort(OverdueError(f"the call got no answer in {self._patience:g} s"))

    def fail(self, error: VMError) -> None:
        """Fails the call. The bytes that have already arrived can still be read."""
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
