import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import Any, Generic, TypeVar, cast

from connectrpc.errors import ConnectError
from google.protobuf.message import Message

from .._errors import LinkError, VMError, broken, fresh
from .._tasks import Notifier, background
from .call import Call
from .rpc_error import error_of

M = TypeVar("M", bound=Message)

# The call fails if the backend leaves this much of its request unread. It is more than the largest start plus the
# largest input credit that the client uses.
_MAX_UNSENT_BYTES = 192 << 20
_BYTES_PER_MESSAGE = 512


class Stream(Generic[M]):
    """An open streaming call. Leaving its `with` block ends the call.

    The Connect runtime's iterator cannot be used again after a cancelled read. So a task of the stream's own reads it,
    one message ahead, and `receive` can be cancelled safely.
    """

    def __init__(self, call: Call, begin: Callable[[AsyncIterator[Any]], AsyncIterator[M]]) -> None:
        self.over = False
        """The response has ended or is about to."""
        self._call = call
        self._outbox: deque[tuple[Message, int]] = deque()
        self._unsent_bytes = 0
        self._outbox_changes = Notifier()
        self._inbox: deque[M] = deque()
        self._inbox_changes = Notifier()
        self._ended = self._ended_by_backend = False
        self._error: VMError | None = None
        self._reading: asyncio.Task[None] | None = background(self._read(begin))

    @property
    def error(self) -> VMError | None:
        """Why it ended, even if messages are still unread."""
        return self._error or (self._call.exchange.error if self._call.exchange else None)

    def send(self, message: Message, data_bytes: int = 0) -> None:
        """`data_bytes` is how much bulk data it holds. Asking protobuf for its size would encode it once more."""
        if self._ended:
            return
        weight = data_bytes + _BYTES_PER_MESSAGE
        self._outbox.append((message, weight))
        self._unsent_bytes += weight
        self._outbox_changes.notify()
        if self._unsent_bytes > _MAX_UNSENT_BYTES + weight:
            self._end(broken("it does not read what it asks for"))

    async def drain(self) -> bool:
        """Waits until what was sent has left. False if the call is over."""
        while self._outbox and not self._ended:
            await self._outbox_changes.wait()
        exchange = self._call.exchange
        return not (self._ended or (exchange and exchange.finished))

    async def receive(self) -> M | None:
        """Returns None if the response ended with success, which a proxy can also cause. Cancelling loses nothing."""
        while not self._inbox:
            if self._ended:
                self.over |= self._ended_by_backend
                if self._error:
                    raise self._error
                return None
            await self._inbox_changes.wait()
        self._inbox_changes.notify()
        return self._inbox.popleft()

    def close(self) -> None:
        self._inbox.clear()
        self._end(LinkError("the call was closed"))

    def __enter__(self) -> "Stream[M]":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _requests(self) -> AsyncIterator[Message]:
        while not self._ended:
            if not self._outbox:
                await self._outbox_changes.wait()
                continue
            message, weight = self._outbox[0]
            yield message
            # The transport asks for the next only once this one has left.
            self._outbox.popleft()
            self._unsent_bytes -= weight
            self._outbox_changes.notify()

    async def _read(self, begin: Callable[[AsyncIterator[Any]], AsyncIterator[M]]) -> None:
        error: VMError | None = LinkError("the call was closed")
        try:
            async with contextlib.aclosing(cast(AsyncGenerator[M, None], begin(self._requests()))) as messages:
                async for message in messages:
                    while self._inbox:
                        await self._inbox_changes.wait()
                    self._inbox.append(message)
                    self._inbox_changes.notify()
                    if self._call.exchange:
                        self._call.exchange.waited = 0
            error, self._ended_by_backend = None, True
        except ConnectError as failure:
            error, self._ended_by_backend = error_of(failure, self._call.http_status), failure.__cause__ is None
        except VMError as failure:
            error = fresh(failure)
        finally:
            self._end(error)

    def _end(self, error: VMError | None) -> None:
        if self._ended:
            return
        self._ended, self._error = True, error
        self._call.close(over=self.over)
        if self._reading and self._reading is not asyncio.current_task():
            self._reading.cancel()
        # A cancelled task keeps its frames, which refer to this object through pyqwest. `fresh` explains that leak.
        self._reading = None
        self._inbox_changes.notify()
        self._outbox_changes.notify()
