"""The client's side of HTTP/2, for a peer that has answered the offer of frames with its settings.

The connection's flow-control window is replenished as data arrives. Each response is bounded by its own stream's
window, which h2 enforces.
"""

from __future__ import annotations

import asyncio
import contextlib
import time

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import H2Error, InvalidBodyLengthError, StreamClosedError
from h2.settings import SettingCodes, Settings
from hyperframe.frame import Frame, GoAwayFrame, RstStreamFrame

from .._errors import LinkError, broken
from .exchange import WINDOW_BYTES, Exchange
from .wire import Wire, WireOwner

_PREFACE_BYTES = 24
_CONNECTION_WINDOW_BYTES = 64 << 20
_FRAME_BYTES = 16 << 10
_MAX_HEADER_BYTES = 64 << 10
# A Node server closes a connection that sends over 1,000 stream resets in a burst, or 33 a second after that.
_RESET_BURST = 500
_RESETS_PER_SECOND = 25

# The client writes its own headers and reads only two, so checking them would only slow each call.
_CONFIGURATION = H2Configuration(
    client_side=True,
    validate_outbound_headers=False,
    normalize_outbound_headers=False,
    validate_inbound_headers=False,
    normalize_inbound_headers=False,
)


class Http2(Wire):
    def __init__(self, session: WireOwner) -> None:
        self._session = session
        self._owed_resets: list[int] = []
        self._reset_credit, self._reset_credit_at = float(_RESET_BURST), time.monotonic()
        self._protocol = _Protocol()
        self._protocol.initiate_connection()
        # Discard h2's preface, since the offer already sent one. The peer will acknowledge both the offer's settings
        # and h2's. That is harmless, because h2's settings apply from the start and none waits for an acknowledgement.
        self._protocol.data_to_send(_PREFACE_BYTES)

    @property
    def max_calls(self) -> int:
        return self._protocol.remote_settings.max_concurrent_streams - len(self._owed_resets)

    @property
    def congested(self) -> bool:
        return bool(self._owed_resets)

    def take_output(self) -> bytes:
        return self._protocol.data_to_send()

    def open(self, head: list[tuple[bytes, bytes]]) -> int:
        number = self._protocol.get_next_available_stream_id()
        self._protocol.send_headers(number, head)
        self._session.retired |= number + 2 > _Protocol.HIGHEST_ALLOWED_STREAM_ID
        return number

    def frame_room(self, number: int) -> int:
        return min(self._protocol.local_flow_control_window(number), _FRAME_BYTES)

    def send(self, number: int, pieces: list[memoryview], *, end: bool) -> None:
        self._protocol.send_data(number, b"".join(pieces), end)

    def grant(self, number: int, more_bytes: int) -> None:
        self._protocol.increment_flow_control_window(more_bytes, number)

    def reset(self, number: int) -> None:
        """Queues a reset, which is sent as soon as the peer's rate limit allows."""
        self._owed_resets.append(number)
        if len(self._owed_resets) == 1:
            self._send_resets()

    def ping(self) -> None:
        self._protocol.ping(bytes(8))

    def receive(self, data: memoryview) -> int:
        try:
            for event in self._protocol.receive_data(data):
                self._on_event(event)
            used = _CONNECTION_WINDOW_BYTES - self._protocol.inbound_flow_control_window
            if used > _CONNECTION_WINDOW_BYTES // 4:
                self._protocol.increment_flow_control_window(used)
        except InvalidBodyLengthError:
            raise LinkError("an answer was cut short, or is longer than it said") from None
        except (H2Error, ValueError) as cause:
            raise broken(f"its HTTP/2 is wrong ({cause})") from None
        return len(data)

    def _on_event(self, event: events.Event) -> None:
        session = self._session
        exchange = session.exchanges.get(getattr(event, "stream_id", 0))
        match event:
            case events.DataReceived() if exchange:
                exchange.on_data(event.data, event.flow_controlled_length)
            case events.ResponseReceived() if exchange:
                exchange.on_head(dict(event.headers))
            case events.StreamEnded() if exchange:
                self._on_end(exchange)
            case events.StreamReset() if exchange:
                exchange.fail(LinkError(f"the call was reset (HTTP/2 error {int(event.error_code)})"))
                session.remove(exchange)
            case events.RemoteSettingsChanged():
                session.on_greeting()
            case events.ConnectionTerminated():
                for refused in [each for each in session.exchanges.values() if each.id > (event.last_stream_id or 0)]:
                    refused.fail(LinkError("the server is closing the connection"))
                    session.remove(refused)
                session.retire()

    def _on_end(self, exchange: Exchange) -> None:
        early = exchange.unsent_bytes > 0
        exchange.on_end()
        if early:
            exchange.abort(LinkError("the call was answered before its request had been sent"))
            return
        if not exchange.request_ended:
            # The server's reset may have come in the same read.
            with contextlib.suppress(StreamClosedError, KeyError):
                self._protocol.end_stream(exchange.id)
        self._session.remove(exchange)

    def _send_resets(self) -> None:
        session, now = self._session, time.monotonic()
        earned = (now - self._reset_credit_at) * _RESETS_PER_SECOND
        self._reset_credit, self._reset_credit_at = min(_RESET_BURST, self._reset_credit + earned), now
        while self._owed_resets and self._reset_credit >= 1 and not session.failure:
            self._reset_credit -= 1
            # The call may have ended while its reset waited.
            with contextlib.suppress(StreamClosedError):
                self._protocol.reset_stream(self._owed_resets.pop(), ErrorCodes.CANCEL)
        session.flush()
        session.changes.notify()
        if self._owed_resets and not session.failure:
            asyncio.get_running_loop().call_later(0.2, self._send_resets)


class _Protocol(H2Connection):
    """HTTP/2's state machine, set up for a client whose calls are long and are often cancelled."""

    def __init__(self) -> None:
        super().__init__(_CONFIGURATION)
        settings = {
            SettingCodes.ENABLE_PUSH: 0,
            SettingCodes.INITIAL_WINDOW_SIZE: WINDOW_BYTES,
            SettingCodes.MAX_HEADER_LIST_SIZE: _MAX_HEADER_BYTES,
        }
        self.local_settings = Settings(client=True, initial_values=settings)

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> tuple[list[Frame], list[events.Event]]:
        """Lets the calls that the server has begun continue after a GOAWAY. h2 would reject their next frame."""
        event = events.ConnectionTerminated()
        event.last_stream_id = frame.last_stream_id
        return [], [event]

    def _prepare_for_sending(self, frames: list[Frame]) -> None:
        """Drops the resets with which h2 answers each late frame of a cancelled call, since servers limit resets."""
        if wanted := [
            frame
            for frame in frames
            if not (isinstance(frame, RstStreamFrame) and frame.error_code == ErrorCodes.STREAM_CLOSED)
        ]:
            super()._prepare_for_sending(wanted)
