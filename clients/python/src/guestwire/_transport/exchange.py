from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from .._errors import LinkError, OverdueError, VMError, fresh
from .._tasks import Changes
from .protocol import WINDOW_BYTES

if TYPE_CHECKING:
    from .session import Session


class Exchange:
    """One HTTP/2 stream. Its response is granted room only as it is read, so a slow reader holds back no other."""

    def __init__(self, session: Session, stream_id: int, patience: float) -> None:
        self.id = stream_id
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.unsent = bytearray()
        self.ending = False
        """The request ends after `unsent`."""
        self.request_ended = False
        self.response_ended = False
        self.waited = 0.0
        """How much of its patience its reader has used up."""
        self.error: VMError | None = None
        self._session = session
        self._patience = patience
        self._abandoned = False
        self._unread = bytearray()
        self._owed_window = 0
        self._reader: asyncio.Future[None] | None = None
        self._sent: Changes | None = None

    def write(self, data: bytes, *, end: bool = False) -> None:
        if not (self.ending or self.error):
            self.unsent += data
            self.ending = end
            self._session.send(self)

    async def drain(self) -> None:
        """Waits until what was written has left, or never will."""
        self._sent = self._sent or Changes()
        while self.unsent and not (self.error or self.response_ended):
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
        """`over` is for a response that is about to end by itself. It saves a reset, of which servers allow few."""
        if self._abandoned:
            return
        self._abandoned = True
        self._unread.clear()
        if over and not self.unsent:
            self._patience = self.waited = 0
            self.write(b"", end=True)
        else:
            self.abort(LinkError("the call was closed"))

    def abort(self, error: VMError) -> None:
        self.fail(error)
        self._session.reset(self)

    # The session calls the rest.

    def on_head(self, headers: dict[bytes, bytes]) -> None:
        self.status, self.headers = int(headers.get(b":status", b"")), headers
        self._wake()

    def on_data(self, data: bytes, counted_bytes: int) -> None:
        self._owed_window += counted_bytes
        if not self._abandoned:
            self._unread += data
            self._wake()

    def on_end(self) -> None:
        self.response_ended = not self.error
        self._wake()

    def on_sent(self) -> None:
        if self._sent:
            self._sent.notify()

    def on_tick(self, seconds: float) -> None:
        """Time is counted in ticks, so a caller that was itself suspended does not blame the peer."""
        if self._reader or self._abandoned:
            self.waited += seconds
        if self.waited > self._patience + seconds:
            self.abort(OverdueError(f"the call got no answer in {self._patience:g} s"))

    def fail(self, error: VMError) -> None:
        """What has arrived can still be read."""
        self.error = self.error or error
        self.unsent.clear()
        self._wake()
        self.on_sent()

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
