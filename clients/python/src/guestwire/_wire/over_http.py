"""Carries the Connect runtime's requests on a session, since its own HTTP client dials only TCP."""

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from connectrpc.client import ConnectClient
from pyqwest import Client, Headers, Request, Response

from .._errors import LinkError, broken
from .._transport.exchange import Exchange
from .call import Call
from .codec import GuardedCodec
from .rpc_error import MAX_ERROR_BYTES, error_of_http_status

C = TypeVar("C", bound=ConnectClient)

# The Connect runtime needs an address, but never dials it. The link knows the real one.
_ADDRESS = "http://guest"
_CODEC = GuardedCodec()
_UNARY_TYPE = "application/proto"
_ERROR_TYPE = "application/json"


def http_client(
    kind: type[C], next_call: Callable[[], Call], max_bytes: int | None, interceptors: Iterable[Any] = ()
) -> C:
    """Compression is turned off, since on a link to a guest it costs far more than it saves."""
    return kind(
        _ADDRESS,
        codec=_CODEC,
        accept_compression=(),
        send_compression=None,
        read_max_bytes=max_bytes,
        interceptors=interceptors,
        http_client=Client(_Transport(next_call)),
    )


class _Transport:
    """A pyqwest transport."""

    def __init__(self, next_call: Callable[[], Call]) -> None:
        self._next_call = next_call

    async def execute(self, request: Request) -> Response:
        call, content = self._next_call(), request.content
        if isinstance(content, bytes):
            first, rest = content, None
        else:
            first, rest = await anext(content, b""), ([piece] async for piece in content)
        session = await call.link.session()
        if session.has_frames:
            raise LinkError("the connection was replaced before the call was sent")
        exchange = call.open(session, _headers(call, request), [first], rest)
        try:
            await exchange.head()
            return _response(call, exchange, request.headers["content-type"])
        except BaseException:
            call.close()
            raise


def _headers(call: Call, request: Request) -> list[tuple[bytes, bytes]]:
    target = call.link.target
    headers = {
        ":method": request.method,
        ":scheme": "https" if target.kind == "https" else "http",
        ":authority": target.authority,
        ":path": target.prefix + request.url.removeprefix(_ADDRESS),
        **dict(request.headers.items()),
        **({"authorization": call.authorization} if call.authorization else {}),
    }
    return [(name.encode(), value.encode()) for name, value in headers.items()]


def _response(call: Call, exchange: Exchange, asked_type: str) -> Response:
    answered_type = exchange.headers.get(b"content-type", b"").partition(b";")[0].decode("latin-1")
    # The runtime checks a stream's messages as they come, but reads any other answer whole before it looks at its size.
    max_bytes = call.max_bytes if asked_type == _UNARY_TYPE else None
    if exchange.status != 200:
        if answered_type != _ERROR_TYPE:
            raise error_of_http_status(exchange.status)
        max_bytes = MAX_ERROR_BYTES
    elif answered_type != asked_type:
        raise broken(f"it answered with {answered_type[:100]!r}; is it an agent?")
    call.attempt.answer_began = exchange.status == 200 and asked_type == _UNARY_TYPE
    body = _Body(call, exchange, max_bytes or math.inf)
    return Response(status=exchange.status, headers=Headers([("content-type", answered_type)]), content=body)


class _Body:
    def __init__(self, call: Call, exchange: Exchange, max_bytes: float) -> None:
        self._call = call
        self._exchange = exchange
        self._max_bytes = max_bytes
        self._received = 0

    async def aclose(self) -> None:
        self._call.close()

    def __aiter__(self) -> "_Body":
        return self

    async def __anext__(self) -> bytearray:
        if not (data := await self._exchange.read()):
            raise StopAsyncIteration
        self._received += len(data)
        if self._received > self._max_bytes:
            raise broken(f"its answer is over the limit of {self._max_bytes} bytes")
        return data
