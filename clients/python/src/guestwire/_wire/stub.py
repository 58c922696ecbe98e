"""A generated client for a caller's own use. Its calls have no limit on their time or size but the caller's."""

import asyncio
import contextlib
import math
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from connectrpc.client import ConnectClient
from connectrpc.code import Code
from connectrpc.errors import ConnectError
from connectrpc.request import RequestContext

from .._errors import VMError
from . import over_frames
from .call import Attempt, Call
from .calls import Calls
from .over_http import http_client

C = TypeVar("C", bound=ConnectClient)
T = TypeVar("T")
Context = RequestContext[Any, Any]


def make_stub(calls: Calls, kind: type[C]) -> C:
    def next_call() -> Call:
        return Call(calls.link, calls.token, Attempt(math.inf), None)

    return http_client(kind, next_call, None, [_FramesInterceptor(next_call)])


class _FramesInterceptor:
    """Takes a call away from the runtime's HTTP if the connection has frames."""

    def __init__(self, next_call: Callable[[], Call]) -> None:
        self._next_call = next_call

    async def intercept_unary(self, call_next: Callable[..., Awaitable[Any]], request: Any, ctx: Context) -> Any:
        call = self._call_for(ctx)

        async def in_frames() -> Any:
            """None if the connection has no frames."""
            session = await call.link.session()
            if session.has_frames:
                return await over_frames.unary(call, session, ctx.method, request, _time_left_ms(ctx))

        answer = await _before_deadline(in_frames(), ctx)
        return await call_next(request, ctx) if answer is None else answer

    async def intercept_server_stream(
        self, call_next: Callable[..., Any], request: Any, ctx: Context
    ) -> AsyncIterator[Any]:
        call = self._call_for(ctx)

        async def in_frames() -> AsyncGenerator[Any, None]:
            """Opens no exchange if the connection has no frames."""
            session = await call.link.session()
            if session.has_frames:
                async for message in over_frames.stream(call, session, ctx.method, request, _time_left_ms(ctx)):
                    yield message

        with contextlib.closing(call):
            messages = in_frames()
            while (message := await _before_deadline(anext(messages, None), ctx)) is not None:
                yield message
        if not call.exchange:
            async with contextlib.aclosing(call_next(request, ctx)) as messages:
                async for message in messages:
                    yield message

    intercept_bidi_stream = intercept_server_stream

    def _call_for(self, ctx: Context) -> Call:
        call = self._next_call()
        call.authorization = call.authorization or ctx.request_headers.get("authorization", "")
        return call


def _time_left_ms(ctx: Context) -> int | None:
    left = ctx.timeout_ms
    return None if left is None else max(math.ceil(left), 1)


async def _before_deadline(work: Awaitable[T], ctx: Context) -> T:
    """Fails with the errors that the runtime raises over HTTP."""
    left = ctx.timeout_ms
    try:
        return await asyncio.wait_for(work, None if left is None else left / 1000)
    except VMError as cause:
        raise ConnectError(Code.UNAVAILABLE, str(cause)) from cause
    except asyncio.TimeoutError as cause:
        raise ConnectError(Code.DEADLINE_EXCEEDED, "Request timed out") from cause
    except asyncio.CancelledError as cause:
        raise ConnectError(Code.CANCELED, "Request was cancelled") from cause
