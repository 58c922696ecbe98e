"""One attempt at a call, through the generated Connect clients."""

import contextlib
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar, cast

from connectrpc.client import ConnectClient
from connectrpc.errors import ConnectError
from connectrpc.method import MethodInfo
from google.protobuf.message import Message

from .._errors import invalid
from .._transport.link import Link
from . import over_frames
from .call import Attempt, Call
from .codec import MAX_RECORD_BYTES
from .method_rules import rules_of
from .over_http import http_client
from .rpc_error import error_of
from .services import Services
from .stream import Stream

M = TypeVar("M", bound=Message)
R = TypeVar("R", bound=Message)

_MAX_TOKEN_CHARS = 8192


class Rpc(Services):
    """Every method of the schema, for one call.

    Each generated method ends in one of the `execute` methods. Here those make the call in frames if the connection has
    them, and otherwise hand it to the Connect runtime. So this object needs none of the runtime's own state.
    """

    def __init__(self, call: Call) -> None:
        self._call = call

    async def execute_unary(self, *, request: Any, method: MethodInfo[Any, Any], **_: Any) -> Any:
        self._call.attempt.rules = rules_of(method.service_name, method.name)
        session = await self._call.link.session()
        if session.has_frames:
            return await over_frames.unary(self._call, session, method, request)
        return await self._runtime().execute_unary(request=request, method=method)

    async def execute_server_stream(
        self, *, request: Any, method: MethodInfo[Any, Any], **_: Any
    ) -> AsyncIterator[Any]:
        self._call.attempt.rules = rules_of(method.service_name, method.name)
        session = await self._call.link.session()
        messages: AsyncIterator[Any]
        if session.has_frames:
            messages = over_frames.stream(self._call, session, method, request)
        elif isinstance(request, Message):
            messages = self._runtime().execute_server_stream(request=request, method=method)
        else:
            messages = self._runtime().execute_bidi_stream(request=request, method=method)
        async with contextlib.aclosing(cast(AsyncGenerator[Any, None], messages)):
            async for message in messages:
                yield message

    execute_bidi_stream = execute_server_stream

    def _runtime(self) -> ConnectClient:
        call = self._call
        return http_client(ConnectClient, lambda: call, call.max_bytes)


class Calls:
    def __init__(self, link: Link, token: str | None) -> None:
        self.link = link
        self.token = token

    async def unary(self, attempt: Attempt, method: Callable[[Rpc, R], Awaitable[M]], request: R, max_bytes: int) -> M:
        call = Call(self.link, self.token, attempt, max_bytes)
        try:
            return await method(Rpc(call), request)
        except ConnectError as failure:
            error = error_of(failure, call.http_status)
        finally:
            call.close()
        raise error

    def stream(self, attempt: Attempt, method: Callable[[Rpc, R], AsyncIterator[M]], request: R) -> Stream[M]:
        return self._open(attempt, lambda rpc, _: method(rpc, request))

    def duplex(
        self, attempt: Attempt, method: Callable[[Rpc, AsyncIterator[R]], AsyncIterator[M]], first: R
    ) -> Stream[M]:
        stream = self._open(attempt, method)
        stream.send(first)
        return stream

    def _open(self, attempt: Attempt, method: Callable[[Rpc, AsyncIterator[R]], AsyncIterator[M]]) -> Stream[M]:
        call = Call(self.link, self.token, attempt, MAX_RECORD_BYTES)
        return Stream(call, lambda requests: method(Rpc(call), requests))


def check_token(token: str | None) -> None:
    if token is not None and not (isinstance(token, str) and re.fullmatch(f"[!-~]{{1,{_MAX_TOKEN_CHARS}}}", token)):
        raise invalid("token", f"must be 1 to {_MAX_TOKEN_CHARS} printable ASCII characters, with no space or line end")
