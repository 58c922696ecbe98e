from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from .._errors import LinkError, OverdueError, VMError, broken
from .._tasks import Changes
from . import frames

if TYPE_CHECKING:
    from .session import Session

WINDOW_BYTES = 4 << 20
"""What an unread response holds at most."""
# More than the largest input credit that the client uses, with the largest start before it.
_MAX_UNSENT_BYTES = 192 << 20


class Exchange:
    """One HTTP/2 stream. Its response is granted room only as it is read, so a slow reader holds back no other."""

    def __init__(self, session: Session, stream_id: int, send_window: int, patience: float) -> None:
        self.id = stream_id
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.send_window = send_window
        self.unsent = bytearray()
        self.ending = False
        """The request ends after `unsent`."""
        self.request_ended = False
        self.response_ended = False
        self.abandoned = False
        self._session = session
        self._patience = patience
        self._waited = 0.0
        self._unread = bytearray()
        self._received = 0
        self._room = WINDOW_BYTES
        self._wanted = 0
        self._reader: asyncio.Future[None] | None = None
        self._sent: Changes | None = None
        self.error: VMError | None = None

    def write(self, data: bytes, *, end: bool = False) -> None:
        if self.ending or self.error:
            return
        self.unsent += data
        self.ending = end
        if len(self.unsent) > _MAX_UNSENT_BYTES + len(data):
            self.fail(broken("it does not read what it asks for"))
        else:
            self._session.send(self)

    async def drain(self) -> bool:
        """Waits until what was written has left. False if the exchange is over, and reading will tell why."""
        self._sent = self._sent or Changes()
        while self.unsent and not self.error:
            await self._sent.wait()
        return not (self.error or self.response_ended)

    async def head(self) -> None:
        while not self.status:
            await self._arrival(0)

    async def read(self, length: int) -> bytes:
        """Returns fewer bytes only at the end of a whole response."""
        unread = self._unread
        while len(unread) < length and not self.response_ended:
            await self._arrival(length)
        with memoryview(unread) as view:
            data = bytes(view[:length])
        del unread[:length]
        self._waited = 0
        self._grant(0)
        return data

    def close(self, *, over: bool = False) -> None:
        """`over` is for a response that is about to end by itself. It saves a reset, of which servers allow few."""
        self.abandoned = True
        self._unread.clear()
        if over and not self.unsent:
            self._patience = self._waited = 0
            self.write(b"", end=True)
        else:
            self.fail(LinkError("the call was closed"))
            self._session.reset(self)

    # The session calls the rest.

    def on_head(self, headers: dict[bytes, bytes]) -> None:
        status = int(headers.get(b":status", b"0"))
        if not self.status and status >= 200:
            self.status, self.headers = status, headers
            self._wake()

    def on_data(self, data: memoryview, counted_bytes: int) -> None:
        self._room -= counted_bytes
        if self._room < 0 or not self.status:
            raise ValueError("data came past its window or before its headers")
        if self.abandoned or self.response_ended:
            return
        self._unread += data
        self._received += len(data)
        if len(self._unread) >= self._wanted:
            self._wake()
        elif self._reader:
            self._grant(self._wanted)

    def on_end(self) -> None:
        # A protobuf message that was cut short may well parse.
        if not self.status or self._received < int(self.headers.get(b"content-length", b"0")):
            self.fail(LinkError("the answer was cut short"))
        self.response_ended = not self.error
        self._wake()

    def on_sent(self) -> None:
        if self._sent:
            self._sent.notify()

    def on_tick(self, seconds: float) -> None:
        """Time is counted in ticks, so a caller that was itself suspended does not blame the peer."""
        if self._reader or self.abandoned:
            self._waited += seconds
        if self._waited > self._patience + seconds:
            self.fail(OverdueError(f"the call got no answer in {self._patience:g} s"))
            self._session.reset(self)

    def fail(self, error: VMError) -> None:
        """What has arrived can still be read."""
        self.error = self.error or error
        self.unsent.clear()
        self._wake()
        self.on_sent()

    async def _arrival(self, wanted: int) -> None:
        if self.error:
            raise self.error
        self._wanted = wanted
        self._grant(wanted)
        self._reader = asyncio.get_running_loop().create_future()
        try:
            await self._reader
        finally:
            self._reader = None

    def _grant(self, wanted: int) -> None:
        missing = wanted - len(self._unread)
        more = min(max(WINDOW_BYTES - len(self._unread), missing), WINDOW_BYTES) - self._room
        if more >= WINDOW_BYTES // 4 or (more > 0 and self._room == 0):
            self._room += more
            if not (self.response_ended or self.error):
                self._session.write_frame(frames.WINDOW_UPDATE, 0, self.id, frames.WORD.pack(more))

    def _wake(self) -> None:
        if self._reader and not self._reader.done():
            self._reader.set_result(None)
