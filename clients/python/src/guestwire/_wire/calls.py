"""One attempt at a call, in the Connect protocol with binary messages and no compression."""

import re
from typing import Generic, TypeVar

from google.protobuf.message import Message

from .._errors import LinkError, VMError, broken, invalid
from .._transport import frames
from .._transport.exchange import Exchange
from .._transport.link import Link
from .codec import ENVELOPE, MAX_RECORD_BYTES, decode, envelope
from .rpc_error import MAX_ERROR_BYTES, error_of_response, error_of_stream_end

M = TypeVar("M", bound=Message)

_UNARY = b"application/proto"
_STREAMING = b"application/connect+proto"
_END_OF_STREAM = 2
_MAX_TOKEN_CHARS = 8192


class Attempt:
    """`patience` is how long an answer may take, or a stream be silent."""

    def __init__(self, method: str, patience: float) -> None:
        self.method = method
        self.patience = patience
        self.sent = False
        """Some of the request may have left."""
        self.withdrawn = False
        """It must not leave. Cancelling the task that sends it would take effect some turns too late."""


class Stream(Generic[M]):
    """An open streaming call. As a context manager, it ends the call."""

    def __init__(self, exchange: Exchange, kind: type[M]) -> None:
        self.exchange = exchange
        self.over = False
        """The response has ended or is about to."""
        self._kind = kind
        self._checked = False
        self._envelope: tuple[int, int] | None = None

    def send(self, message: Message, *, end: bool = False) -> None:
        self.exchange.write(envelope(message), end=end)

    async def receive(self) -> M | None:
        """None if the call ended with success. Cancelling it loses nothing."""
        if not self._checked:
            await _check_head(self.exchange, _STREAMING)
            self._checked = True
        self._envelope = self._envelope or ENVELOPE.unpack(await self._read(ENVELOPE.size))
        flags, length = self._envelope
        if flags not in (0, _END_OF_STREAM):
            raise broken(f"it sent a message with flags {flags}")
        if length > (most := MAX_ERROR_BYTES if flags else MAX_RECORD_BYTES):
            raise broken(f"it sent a message of {length} bytes, and the limit is {most}")
        data = await self._read(length)
        self._envelope = None
        if not flags:
            return decode(self._kind, data)
        self.over = True
        if error := error_of_stream_end(data):
            raise error
        return None

    def close(self) -> None:
        self.exchange.close(over=self.over)

    def __enter__(self) -> "Stream[M]":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _read(self, length: int) -> bytes:
        data = await self.exchange.read(length)
        if len(data) < length:
            raise LinkError("the stream was cut short")
        return data


class Calls:
    def __init__(self, link: Link, token: str | None) -> None:
        self.link = link
        self.token = token
        self._blocks: dict[str, tuple[str | None, bytes]] = {}

    async def unary(self, attempt: Attempt, body: bytes, max_bytes: int) -> bytes:
        exchange = await self._open(attempt, _UNARY, body, end=True)
        try:
            await _check_head(exchange, _UNARY)
            return await _read_whole(exchange, max_bytes)
        finally:
            exchange.close()

    async def stream(self, attempt: Attempt, first: Message, kind: type[M], *, duplex: bool) -> Stream[M]:
        return Stream(await self._open(attempt, _STREAMING, envelope(first), end=not duplex), kind)

    async def _open(self, attempt: Attempt, content_type: bytes, body: bytes, *, end: bool) -> Exchange:
        session = await self.link.session()
        if attempt.withdrawn:
            raise VMError("ABORTED", "the call was cancelled")
        attempt.sent = True
        return session.open(self._header_block(attempt.method, content_type), body, end=end, patience=attempt.patience)

    def _header_block(self, method: str, content_type: bytes) -> bytes:
        known = self._blocks.get(method)
        if known and known[0] == self.token:
            return known[1]
        target = self.link.target
        headers = [
            (":method", "POST"),
            (":scheme", "https" if target.kind == "https" else "http"),
            (":authority", target.authority),
            (":path", f"{target.prefix}/guestwire.v1.{method}"),
            ("content-type", content_type.decode()),
            ("connect-protocol-version", "1"),
        ]
        if self.token:
            headers.append(("authorization", f"Bearer {self.token}"))
        self._blocks[method] = self.token, frames.header_block(headers)
        return self._blocks[method][1]


def check_token(token: str | None) -> None:
    if token is not None and not (isinstance(token, str) and re.fullmatch(f"[!-~]{{1,{_MAX_TOKEN_CHARS}}}", token)):
        raise invalid("token", f"must be 1 to {_MAX_TOKEN_CHARS} printable ASCII characters, with no space or line end")


async def _check_head(exchange: Exchange, content_type: bytes) -> None:
    await exchange.head()
    if exchange.status != 200:
        raise error_of_response(exchange.status, await _read_whole(exchange, MAX_ERROR_BYTES))
    answered = exchange.headers.get(b"content-type", b"")
    if answered.partition(b";")[0] != content_type:
        raise broken(f"it answered with {answered[:100]!r}; is it an agent?")


async def _read_whole(exchange: Exchange, max_bytes: int) -> bytes:
    body = await exchange.read(max_bytes + 1)
    if len(body) > max_bytes:
        raise broken(f"its answer is over the limit of {max_bytes} bytes")
    return body
