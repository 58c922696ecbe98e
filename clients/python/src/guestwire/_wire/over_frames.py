"""Makes a call in frames: its messages both ways, and the status at its end."""

import math
import struct
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any, TypeVar

from connectrpc.code import Code
from connectrpc.errors import ConnectError
from connectrpc.method import MethodInfo
from google.protobuf.message import Message
from protobuf import wkt

from .._errors import broken
from .._transport.exchange import Exchange
from .._transport.session import Session
from ..v1 import errors_pb2, frames_pb2
from .call import Call
from .codec import decode

M = TypeVar("M", bound=Message)

# Before each message: a zero byte, and its length.
_PREFIX = struct.Struct(">BI")
# The runtime lists the statuses in the order of their numbers in gRPC.
_STATUSES = dict(enumerate(Code, 1))
_DETAIL_TYPE_URL = f"type.googleapis.com/{errors_pb2.ErrorDetail.DESCRIPTOR.full_name}"


async def unary(
    call: Call, session: Session, method: MethodInfo[Any, M], request: Message, timeout_ms: int | None = None
) -> M:
    """Makes a unary call. The answer is returned only once the call has ended with success."""
    try:
        exchange = call.open(session, _head(call, method, timeout_ms), _pieces(request), None)
        answer = _Answer(exchange, call.max_bytes)
        try:
            data = await answer.next_message()
            if data is None or await answer.next_message() is not None:
                raise broken(f"its answer to {method.name} must have one message")
        finally:
            call.attempt.answer_began = answer.began
        return decode(method.output, data)
    finally:
        call.close()


async def stream(
    call: Call,
    session: Session,
    method: MethodInfo[Any, M],
    request: Message | AsyncIterator[Message],
    timeout_ms: int | None = None,
) -> AsyncGenerator[M, None]:
    head = _head(call, method, timeout_ms)
    try:
        if isinstance(request, Message):
            exchange = call.open(session, head, _pieces(request), None)
        else:
            exchange = call.open(session, head, (), (_pieces(each) async for each in request))
        answer = _Answer(exchange, call.max_bytes)
        while (data := await answer.next_message()) is not None:
            yield decode(method.output, data)
    finally:
        call.close()


def _head(call: Call, method: MethodInfo[Any, Any], timeout_ms: int | None) -> frames_pb2.Open:
    path = f"{call.link.target.prefix}/{method.service_name}/{method.name}"
    return frames_pb2.Open(path=path, authorization=call.authorization, timeout_ms=timeout_ms)


def _pieces(message: Message) -> tuple[bytes, bytes]:
    data = message.SerializeToString()
    return _PREFIX.pack(0, len(data)), data


class _Answer:
    """Cuts the bytes of an answer into messages."""

    def __init__(self, exchange: Exchange, max_bytes: int | None) -> None:
        self.began = False
        """The start of a message has arrived."""
        self._exchange = exchange
        self._max_bytes = math.inf if max_bytes is None else max_bytes
        self._unused = memoryview(b"")

    async def next_message(self) -> bytes | bytearray | None:
        """None if the call has ended well. Raises ConnectError if the backend has ended it with an error."""
        prefix = await self._take(_PREFIX.size)
        if len(prefix) == _PREFIX.size:
            self.began = True
            flags, length = _PREFIX.unpack(prefix)
            if flags:
                raise broken(f"a message begins with the byte {flags}, and must begin with 0")
            if length > self._max_bytes:
                raise broken(f"a message of {length} bytes is larger than the limit of {self._max_bytes}")
            if len(data := await self._take(length)) == length:
                return data
        _check_ending(self._exchange.end_payload)
        if prefix:
            raise broken("its answer ended in the middle of a message")
        return None

    async def _take(self, count: int) -> bytes | bytearray:
        """Returns fewer bytes only at the end of the answer."""
        part, self._unused = self._unused[:count], self._unused[count:]
        if len(part) == count:
            return bytes(part)
        gathered = bytearray(part)
        while len(gathered) < count and (data := memoryview(await self._exchange.read())):
            missing = count - len(gathered)
            gathered += data[:missing]
            self._unused = data[missing:]
        return gathered


def _check_ending(payload: bytes) -> None:
    if not payload:
        return
    end = decode(frames_pb2.End, payload)
    details = [wkt.Any(type_url=_DETAIL_TYPE_URL, value=end.detail.SerializeToString())] * end.HasField("detail")
    if end.status or end.message or details:
        raise ConnectError(_STATUSES.get(end.status, Code.UNKNOWN), end.message, details)
