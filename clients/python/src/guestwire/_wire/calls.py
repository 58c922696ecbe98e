"""One attempt at a call, through the generated Connect clients."""

import math
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from connectrpc.client import ConnectClient
from connectrpc.errors import ConnectError
from google.protobuf.message import Message
from pyqwest import Client

from .._errors import invalid
from .._transport.link import Link
from ..v1.files_connect import FileServiceClient
from ..v1.process_connect import ProcessServiceClient
from ..v1.system_connect import SystemServiceClient
from ..v1.tunnel_connect import TunnelServiceClient
from .codec import MAX_RECORD_BYTES, GuardedCodec
from .http import ADDRESS, Attempt, BareTransport, Carrier
from .rpc_error import error_of
from .stream import Stream

C = TypeVar("C", bound=ConnectClient)
M = TypeVar("M", bound=Message)
R = TypeVar("R", bound=Message)

_CODEC = GuardedCodec()
_MAX_TOKEN_CHARS = 8192


class Rpc(ProcessServiceClient, FileServiceClient, SystemServiceClient, TunnelServiceClient):
    """Every method of the schema. No two services share a name."""


class Calls:
    def __init__(self, link: Link, token: str | None) -> None:
        self.link = link
        self.token = token

    async def unary(self, attempt: Attempt, method: Callable[[Rpc, R], Awaitable[M]], request: R, max_bytes: int) -> M:
        carrier = Carrier(self.link, self.token, attempt, max_bytes)
        try:
            return await method(_client(Rpc, Client(carrier), max_bytes), request)
        except ConnectError as failure:
            error = error_of(failure, carrier.status)
        finally:
            carrier.close()
        raise error

    def stream(self, attempt: Attempt, method: Callable[[Rpc, R], AsyncIterator[M]], request: R) -> Stream[M]:
        return self._open(attempt, lambda rpc, _: method(rpc, request))

    def duplex(
        self, attempt: Attempt, method: Callable[[Rpc, AsyncIterator[R]], AsyncIterator[M]], first: R
    ) -> Stream[M]:
        stream = self._open(attempt, method)
        stream.send(first)
        return stream

    def stub(self, kind: type[C]) -> C:
        return _client(kind, Client(BareTransport(self.link, lambda: self.token)), None)

    def _open(self, attempt: Attempt, method: Callable[[Rpc, AsyncIterator[R]], AsyncIterator[M]]) -> Stream[M]:
        carrier = Carrier(self.link, self.token, attempt, math.inf)
        return Stream(carrier, lambda requests: method(_client(Rpc, Client(carrier), MAX_RECORD_BYTES), requests))


def check_token(token: str | None) -> None:
    if token is not None and not (isinstance(token, str) and re.fullmatch(f"[!-~]{{1,{_MAX_TOKEN_CHARS}}}", token)):
        raise invalid("token", f"must be 1 to {_MAX_TOKEN_CHARS} printable ASCII characters, with no space or line end")


def _client(kind: type[C], http: Client, max_bytes: int | None) -> C:
    """On a link to a guest, compression costs far more than it saves."""
    return kind(
        ADDRESS, codec=_CODEC, accept_compression=(), send_compression=None, read_max_bytes=max_bytes, http_client=http
    )
