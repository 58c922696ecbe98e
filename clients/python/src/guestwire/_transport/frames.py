"""The client side of guestwire's framing, which frames.proto specifies.

One connection carries many numbered calls. A call begins with OPEN, carries its bytes in DATA frames, and finishes with
END or RESET. Each direction of a call has its own flow control: the sender may send only as many bytes as the receiver
has granted with CREDIT. This module only encodes and decodes, and the `Session` does the I/O.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from .._errors import LinkError, broken
from ..v1 import frames_pb2 as pb
from .exchange import WINDOW_BYTES
from .history_tracker import HistoryTracker
from .wire import Wire, WireOwner

OFFER = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000006 04 00 00000000 f677 00000001")
"""The client's first bytes: a valid start of HTTP/2, to which a backend that speaks frames answers with a GREETING."""

# The payload's length and the type share the first four bytes. Then come the flags and the call's number.
_HEADER = struct.Struct(">IBI")
_MAX_PAYLOAD_BYTES = 256 << 10
_LAST_NUMBER = 0xFFFF_FFFF


@dataclass(slots=True)
class _Credit:
    request_bytes: int
    response_bytes: int


class Frames(Wire):
    # After a snapshot or a restore, the guest may have lost the connection, and the host finds out only by writing.
    ping_after = 1.0

    def __init__(self, session: WireOwner) -> None:
        self._session = session
        self._greeting = pb.Greeting()
        self._tracker = HistoryTracker(self._greeting)
        self._output: list[bytes | memoryview] = [OFFER]
        self._credits: dict[int, _Credit] = {}
        self._last_number = 0
        self._awaits_pong = False
        self._pinged_after = 0
        """The number of the last call opened before the PING. The PONG proves that its OPEN arrived."""
        # A DATA frame is passed on as it arrives. These hold its call's number, and how many bytes are still to come.
        self._data_number = self._data_left = 0

    @property
    def max_calls(self) -> int:
        return self._greeting.max_calls

    def take_output(self) -> bytes:
        data = b"".join(self._output)
        self._output.clear()
        return data

    def open(self, head: pb.Open) -> int:
        self._last_number = number = self._last_number + 1
        self._session.retired |= number == _LAST_NUMBER
        self._credits[number] = _Credit(self._greeting.credit, WINDOW_BYTES)
        head.credit = WINDOW_BYTES
        if self._tracker.history:
            head.history.CopyFrom(self._tracker.history)
        self._tracker.register()
        self._queue(pb.FRAME_TYPE_OPEN, number, head.SerializeToString())
        return number

    def frame_room(self, number: int) -> int:
        return min(self._credits[number].request_bytes, _MAX_PAYLOAD_BYTES)

    def send(self, number: int, pieces: list[memoryview], *, end: bool) -> None:
        if pieces:
            self._credits[number].request_bytes -= self._queue(pb.FRAME_TYPE_DATA, number, *pieces)
        if end:
            self._queue(pb.FRAME_TYPE_END, number)

    def grant(self, number: int, more_bytes: int) -> None:
        self._credits[number].response_bytes += more_bytes
        self._queue(pb.FRAME_TYPE_CREDIT, number, more_bytes.to_bytes(4, "big"))

    def reset(self, number: int) -> None:
        del self._credits[number]
        self._queue(pb.FRAME_TYPE_RESET, number)

    def ping(self) -> None:
        if not self._awaits_pong:
            self._awaits_pong, self._pinged_after = True, self._last_number
            self._queue(pb.FRAME_TYPE_PING, 0)

    def closed(self) -> None:
        self._tracker.closed()

    def receive(self, data: memoryview) -> int:
        at, size = 0, len(data)
        while at < size:
            if self._data_left:
                part = data[at : at + self._data_left]
                at += len(part)
                self._data_left -= len(part)
                self._on_data(self._data_number, part)
                continue
            start = at + _HEADER.size
            if start > size:
                break
            length_and_type, _, number = _HEADER.unpack_from(data, at)
            length, kind = length_and_type >> 8, length_and_type & 0xFF
            if length > _MAX_PAYLOAD_BYTES:
                raise broken(f"a frame has {length} bytes, and the limit is {_MAX_PAYLOAD_BYTES}")
            if kind == pb.FRAME_TYPE_DATA:
                at, self._data_number, self._data_left = start, number, length
            elif start + length > size:
                break
            else:
                at = start + length
                self._on_frame(kind, number, bytes(data[start:at]))
        return at

    def _on_data(self, number: int, part: memoryview) -> None:
        if exchange := self._session.exchanges.get(number):
            self._tracker.arrived(number)
            if self._tracker.history:
                self._tracker.accepted()
            credit = self._credits[number]
            credit.response_bytes -= len(part)
            if credit.response_bytes < 0:
                raise broken("it sent more of an answer than its credit allows")
            exchange.on_data(part, len(part))

    def _on_frame(self, kind: int, number: int, payload: bytes) -> None:
        session = self._session
        exchange = session.exchanges.get(number)
        if exchange:
            self._tracker.arrived(number)
        if kind == pb.FRAME_TYPE_END and exchange:
            del self._credits[number]
            exchange.on_end(payload)
            session.remove(exchange)
        elif kind == pb.FRAME_TYPE_RESET and exchange:
            del self._credits[number]
            exchange.fail(LinkError("the call was reset"))
            session.remove(exchange)
        elif kind == pb.FRAME_TYPE_CREDIT and exchange:
            if len(payload) != 4:
                raise broken(f"a CREDIT frame has {len(payload)} bytes, and must have 4")
            self._credits[number].request_bytes += int.from_bytes(payload, "big")
        elif kind == pb.FRAME_TYPE_PING:
            self._queue(pb.FRAME_TYPE_PONG, 0)
        elif kind == pb.FRAME_TYPE_PONG:
            self._awaits_pong = False
            self._tracker.arrived(self._pinged_after)
        elif kind == pb.FRAME_TYPE_GREETING and number == 0:
            self._on_greeting(payload)

    def _on_greeting(self, payload: bytes) -> None:
        try:
            greeting = pb.Greeting.FromString(payload)
        except DecodeError as cause:
            raise broken("its Greeting cannot be read") from cause
        if self._session.greeted:
            self._tracker.renewed(greeting.instance_id)
        else:
            self._greeting, self._tracker = greeting, HistoryTracker(greeting)
            self._session.on_greeting()

    def _queue(self, kind: int, number: int, *payload: bytes | memoryview) -> int:
        """Returns the payload's length."""
        length = sum(map(len, payload))
        self._output += _HEADER.pack(length << 8 | kind, 0, number), *payload
        return length
