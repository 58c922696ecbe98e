"""One connection and its open calls.

The session first offers frames, and switches to HTTP/2 if the peer answers in that. With either protocol the socket is
always being read, and each response is bounded by its own flow-control window. Request bytes wait in their `Exchange`
until the peer's window and the socket's buffer can take them.
"""

import asyncio
import math
from typing import Any, cast

from .._errors import LinkError, VMError, broken, fresh
from .._tasks import Notifier, background
from ..v1.frames_pb2 import FRAME_TYPE_GREETING
from .exchange import Exchange
from .frames import Frames
from .program import Program
from .wire import Wire

# Larger than the largest frame, so that an incomplete frame from one read always leaves space for the next read.
_READ_BYTES = 512 << 10
_WRITE_BYTES = 256 << 10
# Both wires have a frame's type in its fourth byte.
_TYPE_OFFSET = 3
_HTTP2_SETTINGS_TYPE = 4
# Requests pause when the socket is full, so only our answers to a flood of pings or settings can reach this limit.
_MAX_UNWRITTEN_BYTES = 4 << 20
_MIN_SILENCE_CHECKS = 4


class Session(asyncio.BufferedProtocol):
    def __init__(self, silence: float) -> None:
        self._loop = asyncio.get_running_loop()
        self.program: Program | None = None
        self.failure: VMError | None = None
        self.greeted = False
        """True once the peer has answered the offer."""
        self.has_frames = True
        """Whether the connection speaks frames and not HTTP/2. It is final once `greeted` is true."""
        self.retired = False
        """True if the session takes no more calls, and will close after its last one."""
        self.changes = Notifier()
        """Notified when `greeted`, `failure`, `retired` or `full` changes."""
        self.gone: asyncio.Future[None] = self._loop.create_future()
        """Done when the connection, and any program behind it, is gone."""
        self.exchanges: dict[int, Exchange] = {}
        self.wire: Wire = Frames(self)
        self._silence = silence
        self._transport: asyncio.Transport | None = None
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._kept_bytes = 0
        """How many bytes at the start of the buffer belong to an incomplete frame."""
        self._sending: dict[Exchange, None] = {}
        self._paused = False
        self._quiet_checks = 0
        self._ticker: asyncio.TimerHandle | None = None

    @property
    def full(self) -> bool:
        return len(self.exchanges) >= self.wire.max_calls

    def open(self, head: Any, patience: float) -> Exchange:
        """Begins a call. Its head is sent together with the exchange's first write."""
        exchange = Exchange(self, self.wire.open(head), patience)
        if not self.exchanges:
            self._quiet_checks = 0
        self.exchanges[exchange.id] = exchange
        return exchange

    def send(self, exchange: Exchange) -> None:
        if exchange.id in self.exchanges:
            self._sending[exchange] = None
            self._pump()

    def grant(self, exchange: Exchange, more_bytes: int) -> None:
        if exchange.id in self.exchanges:
            self.wire.grant(exchange.id, more_bytes)
            self.flush()

    def reset(self, exchange: Exchange) -> None:
        if exchange.id in self.exchanges:
            self.wire.reset(exchange.id)
            self.flush()
            self.remove(exchange)

    def retire(self) -> None:
        self.retired = True
        self.changes.notify()
        if not self.exchanges:
            self.destroy(LinkError("the connection was replaced"))

    def destroy(self, reason: VMError) -> None:
        if self.failure:
            return
        self.failure = reason
        self.wire.closed()
        if self._ticker:
            self._ticker.cancel()
        if self._transport:
            # Abort, because `close` would wait for ever to write its last bytes to a dead peer.
            self._transport.abort()
        for exchange in self.exchanges.values():
            exchange.fail(reason)
        self.exchanges.clear()
        self._sending.clear()
        # Release the large buffer, since an error that a caller holds may keep this object alive.
        self._buffer, self._kept_bytes = memoryview(bytearray(1024)), 0
        self.changes.notify()
        if self.program:
            background(self.program.end()).add_done_callback(lambda _: self.gone.set_result(None))
        else:
            self._loop.call_soon(self.gone.set_result, None)

    # The wire calls these.

    def on_greeting(self) -> None:
        self.greeted = True
        self.changes.notify()

    def remove(self, exchange: Exchange) -> None:
        self.exchanges.pop(exchange.id, None)
        self._sending.pop(exchange, None)
        self.changes.notify()
        if self.retired:
            self.retire()

    def flush(self) -> None:
        if not self._transport or not (data := self.wire.take_output()) or self._transport.is_closing():
            return
        # Pass a memoryview, since asyncio would copy the unwritten rest of a `bytes` twice.
        self._transport.write(memoryview(data))
        if self._transport.get_write_buffer_size() > _MAX_UNWRITTEN_BYTES:
            self.destroy(broken("it does not read what it asks for"))

    # asyncio calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self.failure:
            self._transport.abort()
            return
        self.flush()
        self._tick()

    def connection_lost(self, exc: Exception | None) -> None:
        async def explained(program: Program) -> None:
            self.destroy(await program.explain())

        if self.program and not self.failure:
            background(explained(self.program))
        else:
            self.destroy(LinkError("the connection was closed" + ("" if self.greeted else " before any answer")))

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False
        self._pump()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer[self._kept_bytes :]

    def buffer_updated(self, nbytes: int) -> None:
        if self.failure:
            return
        self._quiet_checks = 0
        data = self._buffer[: self._kept_bytes + nbytes]
        try:
            if not self.greeted and self.has_frames and len(data) > _TYPE_OFFSET:
                self._choose_wire(data[_TYPE_OFFSET])
            used = self.wire.receive(data)
        except VMError as error:
            self.destroy(fresh(error) if self.greeted else _not_an_agent())
        if not self.failure:
            self._kept_bytes = len(data) - used
            if used and self._kept_bytes:
                data[: self._kept_bytes] = data[used:]
            self._pump()

    def _choose_wire(self, first_type: int) -> None:
        if first_type == _HTTP2_SETTINGS_TYPE:
            # Imported only now, so that a process that meets only frames never pays for loading h2.
            from .http2 import Http2

            self.wire, self.has_frames = Http2(self), False
        elif first_type != FRAME_TYPE_GREETING:
            raise _not_an_agent()

    def _pump(self) -> None:
        """Sends one frame of each waiting request in turn, so that a large request does not delay a small one."""
        moved, queued_bytes = True, 0
        while moved and self._sending and not self._paused:
            moved = False
            for exchange in list(self._sending):
                length = min(exchange.unsent_bytes, self.wire.frame_room(exchange.id))
                if length < min(exchange.unsent_bytes, 1):
                    continue
                self._send_frame(exchange, length)
                moved, queued_bytes = True, queued_bytes + length
                if queued_bytes >= _WRITE_BYTES:
                    queued_bytes = 0
                    self.flush()
                if self._paused or self.failure:
                    break
        self.flush()

    def _send_frame(self, exchange: Exchange, length: int) -> None:
        pieces = exchange.take_unsent(length)
        if pieces or exchange.request_ended:
            self.wire.send(exchange.id, pieces, end=exchange.request_ended)
        del self._sending[exchange]
        if exchange.unsent_bytes:
            self._sending[exchange] = None

    def _tick(self) -> None:
        seconds = min(self._silence / _MIN_SILENCE_CHECKS, self.wire.ping_after)
        if seconds == math.inf:
            return
        self._ticker = self._loop.call_later(seconds, self._tick)
        if not self.exchanges:
            return
        self._quiet_checks += 1
        if (self._quiet_checks - 1) * seconds >= self._silence:
            self.destroy(LinkError(f"it was silent for {self._silence:g} s"))
        elif self._quiet_checks > 1:
            self.wire.ping()
            self.flush()
        for exchange in list(self.exchanges.values()):
            exchange.on_tick(seconds)


def _not_an_agent() -> LinkError:
    return LinkError("what answers there does not speak HTTP/2 or frames, so it is not an agent")
