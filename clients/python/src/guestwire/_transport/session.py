"""The client's side of one HTTP/2 connection.

The socket is always read, and the connection's window is given back at once. Each response is bounded by its own
stream's window, which is checked, since the peer is not trusted. Requests wait in their exchanges for the peer's
windows and for room in the socket.
"""

import asyncio
import math
import struct
import time
from typing import cast

import hpack

from .._errors import LinkError, VMError, broken
from .._tasks import Changes, background
from . import frames
from .exchange import WINDOW_BYTES, Exchange
from .program import Program

_CONNECTION_WINDOW_BYTES = 64 << 20
_READ_BYTES = 512 << 10
_MAX_HEADER_BYTES = 64 << 10
_WRITE_BYTES = 256 << 10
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
        self._filled = 0
        self._decoder = hpack.Decoder(_MAX_HEADER_BYTES)
        self._block: tuple[int, int, bytearray] | None = None
        self._exchanges: dict[int, Exchange] = {}
        self._sending: dict[Exchange, None] = {}
        self._out = bytearray()
        self._next_id = 1
        self._max_streams = frames.MAX_31_BITS
        self._initial_window = self._send_window = frames.DEFAULT_WINDOW_BYTES
        self._owed_window = 0
        self._paused = False
        self._quiet_checks = 0
        self._reset_credit, self._reset_credit_at = float(_RESET_BURST), time.monotonic()
        self._ticker: asyncio.TimerHandle | None = None

    @property
    def full(self) -> bool:
        return len(self._exchanges) + len(self.owed_resets) >= self._max_streams

    def open(self, header_block: bytes, body: bytes, *, end: bool, patience: float) -> Exchange:
        exchange = Exchange(self, self._next_id, self._initial_window, patience)
        if not self._exchanges:
            self._quiet_checks = 0
        self._exchanges[exchange.id] = exchange
        self._next_id += 2
        self.retired |= self._next_id > frames.MAX_31_BITS
        self._out += frames.frame(frames.HEADERS, frames.END_HEADERS, exchange.id, header_block)
        exchange.write(body, end=end)
        return exchange

    def send(self, exchange: Exchange) -> None:
        if exchange.id in self._exchanges:
            self._sending[exchange] = None
            self._pump()

    def write_frame(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        self._out += frames.frame(kind, flags, stream, payload)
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
        settings = frames.SETTING.pack(frames.ENABLE_PUSH, 0)
        settings += frames.SETTING.pack(frames.INITIAL_WINDOW_SIZE, WINDOW_BYTES)
        self._out += frames.PREFACE + frames.frame(frames.SETTINGS, 0, 0, settings)
        self.write_frame(frames.WINDOW_UPDATE, 0, 0, frames.WORD.pack(_CONNECTION_WINDOW_BYTES))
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
        return self._buffer[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._quiet_checks = 0
        try:
            self._read_frames(self._filled + nbytes)
        except (ValueError, struct.error, hpack.HPACKError) as cause:
            stranger = LinkError("what answers there does not speak HTTP/2, so it is not an agent")
            self.destroy(broken(f"its HTTP/2 is wrong ({cause})") if self.greeted else stranger)
        if self._owed_window > _CONNECTION_WINDOW_BYTES // 4:
            self._out += frames.frame(frames.WINDOW_UPDATE, 0, 0, frames.WORD.pack(self._owed_window))
            self._owed_window = 0
        self._pump()

    def _read_frames(self, end: int) -> None:
        buffer, at = self._buffer, 0
        while end - at >= frames.HEAD.size and not self.failure:
            word, flags, stream = frames.HEAD.unpack_from(buffer, at)
            length, kind = word >> 8, word & 0xFF
            if length > frames.DEFAULT_FRAME_BYTES or not (self.greeted or kind == frames.SETTINGS):
                raise ValueError(f"a frame has {length} bytes")
            start = at + frames.HEAD.size
            if start + length > end:
                break
            at = start + length
            self._on_frame(kind, flags, stream & frames.MAX_31_BITS, buffer[start:at])
        self._filled = end - at
        buffer[: self._filled] = buffer[at:end]

    def _on_frame(self, kind: int, flags: int, stream: int, payload: memoryview) -> None:
        exchange = self._exchanges.get(stream)
        if (self._block is not None) != (kind == frames.CONTINUATION):
            raise ValueError("a header block is out of order")
        if kind == frames.DATA:
            self._owed_window += len(payload)
            if exchange:
                exchange.on_data(frames.unpadded(flags, payload), len(payload))
                if flags & frames.END_STREAM:
                    self._on_end(exchange)
        elif kind in (frames.HEADERS, frames.CONTINUATION):
            self._on_headers(flags, stream, payload)
        elif kind == frames.WINDOW_UPDATE:
            more = frames.WORD.unpack(payload)[0] & frames.MAX_31_BITS
            if exchange:
                exchange.send_window += more
            elif stream == 0:
                self._send_window += more
        elif kind == frames.RST_STREAM and exchange:
            exchange.fail(LinkError(f"the call was reset (HTTP/2 error {frames.WORD.unpack(payload)[0]})"))
            self._remove(exchange)
        elif kind == frames.SETTINGS and not flags & frames.ACK:
            self._on_settings(payload)
        elif kind == frames.PING and not flags & frames.ACK:
            self._out += frames.frame(frames.PING, frames.ACK, 0, bytes(payload))
        elif kind == frames.GOAWAY:
            last = frames.WORD.unpack_from(payload)[0] & frames.MAX_31_BITS
            for refused in [each for each in self._exchanges.values() if each.id > last]:
                refused.fail(LinkError("the server is closing the connection"))
                self._remove(refused)
            self.retire()
        elif kind == frames.PUSH_PROMISE:
            raise ValueError("it pushed a stream")

    def _on_headers(self, flags: int, stream: int, payload: memoryview) -> None:
        if self._block is None:
            self._block = stream, flags, bytearray()
            payload = frames.unpadded(flags, payload)[5 if flags & frames.HAS_PRIORITY else 0 :]
        first_stream, first_flags, block = self._block
        block += payload
        if len(block) > _MAX_HEADER_BYTES or stream != first_stream:
            raise ValueError("a header block is too long, or changes its stream")
        if not flags & frames.END_HEADERS:
            return
        self._block = None
        # Also for a call that was given up: every block may change the table.
        headers = cast(list[tuple[bytes, bytes]], self._decoder.decode(bytes(block), raw=True))
        if exchange := self._exchanges.get(stream):
            exchange.on_head(dict(headers))
            if first_flags & frames.END_STREAM:
                self._on_end(exchange)

    def _on_settings(self, payload: memoryview) -> None:
        for name, value in frames.SETTING.iter_unpack(payload):
            if name == frames.MAX_CONCURRENT_STREAMS:
                self._max_streams = value
            elif name == frames.INITIAL_WINDOW_SIZE:
                for exchange in self._exchanges.values():
                    exchange.send_window += value - self._initial_window
                self._initial_window = value
        self._out += frames.frame(frames.SETTINGS, frames.ACK, 0, b"")
        self.greeted = True
        self.changes.notify()

    def _on_end(self, exchange: Exchange) -> None:
        exchange.on_end()
        if exchange.unsent:
            exchange.fail(LinkError("the call was answered before its request had been sent"))
            self.reset(exchange)
            return
        if not exchange.request_ended:
            self._out += frames.head(frames.DATA, frames.END_STREAM, exchange.id, 0)
        self._remove(exchange)

    def _remove(self, exchange: Exchange) -> None:
        self._exchanges.pop(exchange.id, None)
        self._sending.pop(exchange, None)
        self.changes.notify()
        if self.retired:
            self.retire()

    def _pump(self) -> None:
        """Gives each waiting request a frame in turn, so that a large one holds back no small one."""
        moved = True
        while moved and self._sending and not self._paused:
            moved = False
            for exchange in list(self._sending):
                moved |= self._send_frame(exchange)
                if len(self._out) >= _WRITE_BYTES:
                    self._flush()
                if self._paused or self.failure:
                    break
        self._flush()

    def _send_frame(self, exchange: Exchange) -> bool:
        unsent = exchange.unsent
        length = min(len(unsent), exchange.send_window, self._send_window, frames.DEFAULT_FRAME_BYTES)
        if unsent and length <= 0:
            return False
        length = max(length, 0)
        exchange.request_ended = exchange.ending and length == len(unsent)
        if length or exchange.request_ended:
            flags = frames.END_STREAM if exchange.request_ended else 0
            self._out += frames.head(frames.DATA, flags, exchange.id, length) + unsent[:length]
        del unsent[:length]
        exchange.send_window -= length
        self._send_window -= length
        del self._sending[exchange]
        if unsent:
            self._sending[exchange] = None
        else:
            exchange.on_sent()
        return True

    def _flush(self) -> None:
        if not self._out or not self._transport:
            return
        out, self._out = self._out, bytearray()
        if self._transport.is_closing():
            return
        self._transport.write(out)
        if self._transport.get_write_buffer_size() > _MAX_UNWRITTEN_BYTES:
            self.destroy(broken("it does not read what it asks for"))

    def _send_resets(self) -> None:
        now = time.monotonic()
        earned = (now - self._reset_credit_at) * _RESETS_PER_SECOND
        self._reset_credit, self._reset_credit_at = min(_RESET_BURST, self._reset_credit + earned), now
        while self.owed_resets and self._reset_credit >= 1:
            self._reset_credit -= 1
            self.write_frame(frames.RST_STREAM, 0, self.owed_resets.pop(), frames.WORD.pack(frames.CANCEL))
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
            self.write_frame(frames.PING, 0, 0, bytes(8))
        for exchange in list(self._exchanges.values()):
            exchange.on_tick(seconds)
