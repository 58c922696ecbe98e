"""The state of one attempt at a call, which is the same for frames and for HTTP/2."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any

from .._errors import VMError
from .._tasks import background
from .._transport.exchange import Exchange
from .._transport.link import Link
from .._transport.session import Session
from .method_rules import MethodRules


@dataclass
class Attempt:
    patience: float
    """How long an answer may take, or a stream be silent."""
    sent: bool = False
    """Some of the request may have left."""
    answer_began: bool = False
    """For a unary call: the backend has begun to send a successful answer."""
    withdrawn: bool = False
    """The request must not be sent. Cancelling the task that sends it would take effect a few turns of the loop too
    late.
    """
    rules: MethodRules | None = None
    """The rules of the call's method, once the generated client has named the method."""


class Call:
    def __init__(self, link: Link, token: str | None, attempt: Attempt, max_bytes: int | None) -> None:
        self.link = link
        self.authorization = f"Bearer {token}" if token else ""
        self.max_bytes = max_bytes
        """The limit on each message of the answer."""
        self.exchange: Exchange | None = None
        self.attempt = attempt
        self._sender: asyncio.Task[None] | None = None

    @property
    def http_status(self) -> int:
        """0 if the call has had no answer over HTTP."""
        return self.exchange.status if self.exchange else 0

    def open(
        self, session: Session, head: Any, first: Sequence[bytes], rest: AsyncIterator[Sequence[bytes]] | None
    ) -> Exchange:
        """Sends `head` and the `first` pieces of the request. The `rest` follows as the peer takes it."""
        if self.attempt.withdrawn:
            raise VMError("ABORTED", "the call was cancelled")
        self.attempt.sent = True
        self.exchange = exchange = session.open(head, self.attempt.patience)
        exchange.write(*first, end=rest is None)
        if rest is not None:
            self._sender = background(_send(exchange, rest))
        return exchange

    def close(self, *, over: bool = False) -> None:
        if self._sender:
            self._sender.cancel()
            # A cancelled task keeps its frames, which refer to this object through pyqwest. `fresh` explains that leak.
            self._sender = None
        if self.exchange:
            self.exchange.close(over=over)


async def _send(exchange: Exchange, rest: AsyncIterator[Sequence[bytes]]) -> None:
    try:
        async for pieces in rest:
            exchange.write(*pieces)
            await exchange.drain()
            if exchange.finished:
                # Writes are now dropped at once, so a source that never waits would keep the loop to itself.
                await asyncio.sleep(0)
    except Exception as cause:
        exchange.abort(VMError("ABORTED", f"the source of the call's requests failed: {cause!r}"))
    exchange.write(end=True)
