"""Carries the Connect runtime's requests on a link, since its own HTTP client dials only TCP."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from pyqwest import Headers, Request, Response

from .._errors import VMError, broken
from .._tasks import background
from .._transport.exchange import Exchange
from .._transport.link import Link
from .rpc_error import MAX_ERROR_BYTES, error_of_http_status

ADDRESS = "http://guest"
"""What the runtime is told. The link knows the real one."""
_ERROR_TYPE = "application/json"


@dataclass
class Attempt:
    patience: float
    """How long an answer may take, or a stream be silent."""
    sent: bool = False
    """Some of the request may have left."""
    withdrawn: bool = False
    """It must not leave. Cancelling the task that sends it would take effect some turns too late."""


class Carrier:
    """A pyqwest transport for one request, and then the body of its response."""

    def __init__(self, link: Link, token: str | None, attempt: Attempt, max_bytes: float) -> None:
        self.exchange: Exchange | None = None
        self._link = link
        self._token = token
        self._attempt = attempt
        self._max_bytes = max_bytes
        self._received = 0
        self._sender: asyncio.Task[None] | None = None

    @property
    def status(self) -> int:
        return self.exchange.status if self.exchange else 0

    async def execute(self, request: Request) -> Response:
        content = request.content
        first, rest = (content, None) if isinstance(content, bytes) else (await anext(content, b""), content)
        session = await self._link.session()
        if self._attempt.withdrawn:
            raise VMError("ABORTED", "the call was cancelled")
        self._attempt.sent = True
        exchange = session.open(self._headers(request), first, end=rest is None, patience=self._attempt.patience)
        self.exchange = exchange
        if rest is not None:
            self._sender = background(_send(exchange, rest))
        try:
            await exchange.head()
            return self._response(exchange, request.headers["content-type"])
        except BaseException:
            self.close()
            raise

    def close(self, *, over: bool = False) -> None:
        if self._sender:
            self._sender.cancel()
            # A cancelled task keeps its frames, which lead back here through pyqwest: see `fresh`.
            self._sender = None
        if self.exchange:
            self.exchange.close(over=over)

    async def aclose(self) -> None:
        self.close()

    def __aiter__(self) -> "Carrier":
        return self

    async def __anext__(self) -> bytearray:
        if not self.exchange or not (data := await self.exchange.read()):
            raise StopAsyncIteration
        self._received += len(data)
        # The runtime reads a whole answer before it looks at the length.
        if self._received > self._max_bytes:
            raise broken(f"its answer is over the limit of {self._max_bytes} bytes")
        return data

    def _headers(self, request: Request) -> list[tuple[bytes, bytes]]:
        target = self._link.target
        headers = {
            ":method": request.method,
            ":scheme": "https" if target.kind == "https" else "http",
            ":authority": target.authority,
            ":path": target.prefix + request.url.removeprefix(ADDRESS),
            **dict(request.headers.items()),
            **({"authorization": f"Bearer {self._token}"} if self._token else {}),
        }
        return [(name.encode(), value.encode()) for name, value in headers.items()]

    def _response(self, exchange: Exchange, asked_type: str) -> Response:
        answered_type = exchange.headers.get(b"content-type", b"").partition(b";")[0].decode("latin-1")
        if exchange.status != 200:
            if answered_type != _ERROR_TYPE:
                raise error_of_http_status(exchange.status)
            self._max_bytes = MAX_ERROR_BYTES
        elif answered_type != asked_type:
            raise broken(f"it answered with {answered_type[:100]!r}; is it an agent?")
        return Response(status=exchange.status, headers=Headers([("content-type", answered_type)]), content=self)


class BareTransport:
    """A pyqwest transport for any number of requests, with no limit on their time or size."""

    def __init__(self, link: Link, token: Callable[[], str | None]) -> None:
        self._link = link
        self._token = token

    async def execute(self, request: Request) -> Response:
        return await Carrier(self._link, self._token(), Attempt(math.inf), math.inf).execute(request)


async def _send(exchange: Exchange, pieces: AsyncIterator[bytes]) -> None:
    try:
        async for piece in pieces:
            exchange.write(piece)
            await exchange.drain()
    except Exception as cause:
        exchange.abort(VMError("ABORTED", f"the source of the call's requests failed: {cause!r}"))
    exchange.write(b"", end=True)
