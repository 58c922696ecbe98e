"""The client's side of one HTTP/2 connection.

The socket is always read, and the connection's window is given back at once. Each response is bounded by its own
stream's window, which is checked, since the peer is not trusted. Requests wait in their exchanges for the peer's
windows and for room in the socket.
"""

import asyncio
import contextlib
import math
import time
from typing import cast

from h2 import events
from h2.errors import ErrorCodes
from h2.exceptions import H2Error, InvalidBodyLengthError, StreamClosedError

from .._errors import LinkError, VMError, broken
from .._tasks import Changes, background
from .exchange import Exchange
from .program import Program
from .protocol import Protocol

_CONNECTION_WINDOW_BYTES = 64 << 20
_READ_BYTES = 512 << 10
_FRAME_BYTES = 16 << 10
_FRAMES_PER_WRITE = 16
_SETTINGS_FRAME = 4
# Requests stop when the socket is full, so only answers to a flood of pings or settings can reach this.
_MAX_UNWRITTEN_BYTES = 4 << 20
# A Node server ends a connection that passes 1,000 resets in a burst or 33 a second after that.
_RESET_BURST = 500
_RESETS_PER_SECOND = 25
_SILENCE_CHECKS = 4


class Session(asyncio.BufferedProtocol):
    def __init__(self, silence: float) -> None:
        self._loop = asyncio.get_running_loop()
        self.program: Program | None = None
        self.failure: VMError | None = None
        self.greeted = False
        """The peer has shown that it speaks HTTP/2."""
        self.retired = False
        """It takes no more calls, and closes after its last."""
        self.changes = Changes()
        """Of `greeted`, `failure`, `retired` and `full`."""
        self.gone: asyncio.Future[None] = self._loop.create_future()
        """Done when the connection, and any program behind it, is gone."""
        self.owed_resets: list[int] = []
        self._silence = silence
        self._transport: asyncio.Transport | None = None
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._unheard = True
        self._protocol = Protocol()
        self._exchanges: dict[int, Exchange] = {}
        self._sending: dict[Exchange, None] = {}
        self._paused = False
        self._quiet_checks = 0
        self._reset_credit, self._reset_credit_at = float(_RESET_BURST), time.monotonic()
        self._ticker: asyncio.TimerHandle | None = None

    @property
    def full(self) -> bool:
        return len(self._exchanges) + len(self.owed_resets) >= self._protocol.remote_settings.max_concurrent_streams

    def open(self, headers: list[tuple[bytes, bytes]], body: bytes, *, end: bool, patience: float) -> Exchange:
        exchange = Exchange(self, self._protocol.get_next_available_stream_id(), patience)
        self._protocol.send_headers(exchange.id, headers)
        if not self._exchanges:
            self._quiet_checks = 0
        self._exchanges[exchange.id] = exchange
        self.retired |= exchange.id + 2 > Protocol.HIGHEST_ALLOWED_STREAM_ID
        exchange.write(body, end=end)
        return exchange

    def send(self, exchange: Exchange) -> None:
        if exchange.id in self._exchanges:
            self._sending[exchange] = None
            self._pump()

    def grant(self, exchange: Exchange, more_bytes: int) -> None:
        if exchange.id in self._exchanges:
            self._protocol.increment_flow_control_window(more_bytes, exchange.id)
            self._flush()

    def reset(self, exchange: Exchange) -> None:
        """Ends a call. The peer is told as soon as its limit on resets allows."""
        if exchange.id not in self._exchanges:
            return
        self.owed_resets.append(exchange.id)
        if len(self.owed_resets) == 1:
            self._send_resets()
        self._remove(exchange)

    def retire(self) -> None:
        self.retired = True
        self.changes.notify()
        if not self._exchanges:
            self.destroy(LinkError("the connection was replaced"))

    def destroy(self, reason: VMError) -> None:
        if self.failure:
            return
        self.failure = reason
        if self._ticker:
            self._ticker.cancel()
        if self._transport:
            # `close` would wait for the last bytes to be written, which a dead peer never allows.
            self._transport.abort()
        for exchange in self._exchanges.values():
            exchange.fail(reason)
        self._exchanges.clear()
        self._sending.clear()
        # An error that a caller keeps may keep this object, and need not keep its large buffer.
        self._buffer = memoryview(bytearray(_FRAME_BYTES))
        self.changes.notify()
        if self.program:
            background(self.program.end()).add_done_callback(lambda _: self.gone.set_result(None))
        else:
            self._loop.call_soon(self.gone.set_result, None)

    # asyncio calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self.failure:
            self._transport.abort()
            return
        self._protocol.initiate_connection()
        self._refill_window()
        self._flush()
        if self._silence < math.inf:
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
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._quiet_checks = 0
        try:
            # h2 would take the first letters of other protocols for a length, and wait for that many bytes.
            if self._unheard and nbytes > 3 and self._buffer[3] != _SETTINGS_FRAME:
                raise ValueError("it did not begin with its settings")
            self._unheard = False
            for event in self._protocol.receive_data(self._buffer[:nbytes]):
                self._on_event(event)
            self._refill_window()
        except InvalidBodyLengthError:
            self.destroy(LinkError("an answer was cut short, or is longer than it said"))
        except (H2Error, ValueError) as cause:
            stranger = LinkError("what answers there does not speak HTTP/2, so it is not an agent")
            self.destroy(broken(f"its HTTP/2 is wrong ({cause})") if self.greeted else stranger)
        self._pump()

    def _on_event(self, event: events.Event) -> None:
        exchange = self._exchanges.get(getattr(event, "stream_id", 0))
        match event:
            case events.DataReceived() if exchange:
                exchange.on_data(event.data, event.flow_controlled_length)
            case events.ResponseReceived() if exchange:
                exchange.on_head(dict(event.headers))
            case events.StreamEnded() if exchange:
                self._on_end(exchange)
            case events.StreamReset() if exchange:
                exchange.fail(LinkError(f"the call was reset (HTTP/2 error {int(event.error_code)})"))
                self._remove(exchange)
            case events.RemoteSettingsChanged():
                self.greeted = True
                self.changes.notify()
            case events.ConnectionTerminated():
                for refused in [each for each in self._exchanges.values() if each.id > (event.last_stream_id or 0)]:
                    refused.fail(LinkError("the server is closing the connection"))
                    self._remove(refused)
                self.retire()

    def _on_end(self, exchange: Exchange) -> None:
        exchange.on_end()
        if exchange.unsent:
            exchange.abort(LinkError("the call was answered before its request had been sent"))
            return
        if not exchange.request_ended:
            # The server's reset may have come in the same read.
            with contextlib.suppress(StreamClosedError, KeyError):
                self._protocol.end_stream(exchange.id)
        self._remove(exchange)

    def _refill_window(self) -> None:
        used = _CONNECTION_WINDOW_BYTES - self._protocol.inbound_flow_control_window
        if used > _CONNECTION_WINDOW_BYTES // 4:
            self._protocol.increment_flow_control_window(used)

    def _remove(self, exchange: Exchange) -> None:
        self._exchanges.pop(exchange.id, None)
        self._sending.pop(exchange, None)
        self.changes.notify()
        if self.retired:
            self.retire()

    def _pump(self) -> None:
        """Gives each waiting request a frame in turn, so that a large one holds back no small one."""
        moved, frames = True, 0
        while moved and self._sending and not self._paused:
            moved = False
            for exchange in list(self._sending):
                if self._send_frame(exchange):
                    moved, frames = True, frames + 1
                    if frames % _FRAMES_PER_WRITE == 0:
                        self._flush()
                if self._paused or self.failure:
                    break
        self._flush()

    def _send_frame(self, exchange: Exchange) -> bool:
        unsent = exchange.unsent
        length = min(len(unsent), self._protocol.local_flow_control_window(exchange.id), _FRAME_BYTES)
        if length < min(len(unsent), 1):
            return False
        exchange.request_ended = exchange.ending and length == len(unsent)
        if length or exchange.request_ended:
            self._protocol.send_data(exchange.id, bytes(unsent[:length]), exchange.request_ended)
        del unsent[:length]
        del self._sending[exchange]
        if unsent:
            self._sending[exchange] = None
        else:
            exchange.on_sent()
        return True

    def _flush(self) -> None:
        if not self._transport or not (data := self._protocol.data_to_send()) or self._transport.is_closing():
            return
        self._transport.write(data)
        if self._transport.get_write_buffer_size() > _MAX_UNWRITTEN_BYTES:
            self.destroy(broken("it does not read what it asks for"))

    def _send_resets(self) -> None:
        now = time.monotonic()
        earned = (now - self._reset_credit_at) * _RESETS_PER_SECOND
        self._reset_credit, self._reset_credit_at = min(_RESET_BURST, self._reset_credit + earned), now
        while self.owed_resets and self._reset_credit >= 1 and not self.failure:
            self._reset_credit -= 1
            # The call may have ended while its reset waited.
            with contextlib.suppress(StreamClosedError):
                self._protocol.reset_stream(self.owed_resets.pop(), ErrorCodes.CANCEL)
        self._flush()
        self.changes.notify()
        if self.owed_resets and not self.failure:
            self._loop.call_later(0.2, self._send_resets)

    def _tick(self) -> None:
        seconds = self._silence / _SILENCE_CHECKS
        self._ticker = self._loop.call_later(seconds, self._tick)
        if not self._exchanges:
            return
        self._quiet_checks += 1
        if self._quiet_checks > _SILENCE_CHECKS:
            self.destroy(LinkError(f"it was silent for {self._silence:g} s"))
        elif self._quiet_checks > 1:
            self._protocol.ping(bytes(8))
            self._flush()
        for exchange in list(self._exchanges.values()):
            exchange.on_tick(seconds)
