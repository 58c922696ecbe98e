"""Watches the guest's files by long polling: each Watch call continues from the cursor of the previous answer."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import dataclasses
import time
from collections.abc import AsyncIterator
from typing import Literal

from .._convert import names_of
from .._errors import VMError, broken
from .._executions import DEFAULT_HOLD_SECONDS, POLL_PAUSE_SECONDS
from .._requests import milliseconds
from .._tasks import background, cleaning_up, finishes
from .._wire.calls import Rpc
from .._wire.channel import Channel
from .._wire.retries import Retries
from ..v1 import watch_pb2 as pb
from .info import check_inside, to_text

_TYPES = names_of(pb.FileEventType)
_UNWATCH_SECONDS = 3
# Extra time for each call, since any call may have to set the watch up again, which lists the whole tree.
_LISTING_SECONDS = 120


@dataclasses.dataclass(frozen=True, slots=True)
class FileEvent:
    """A change to a file in the guest."""

    type: Literal["created", "modified", "removed", "overflow"]
    """"overflow" means that events at or under `path` were lost, so you should read that path again."""
    path: str
    """The path relative to the watched folder, or "." for the watched path itself.

    It is escaped as by `os.fsdecode`.
    """
    is_directory: bool
    cursor: str
    """The position after this event. Pass it to `watch` to resume from here."""


class Watch:
    """Yields the changes under a path, in order. Iterating waits for the next one, and ends when the watch is closed.

    Leaving or cancelling the loop loses nothing: a later loop continues from the same place.
    """

    def __init__(self, channel: Channel, request: pb.WatchRequest) -> None:
        self._channel = channel
        self._request = request
        self._cursor: str = request.cursor
        self._events: collections.deque[FileEvent] = collections.deque()
        self._fetching: asyncio.Task[None] | None = None
        self._keeping_alive: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None

    @property
    def cursor(self) -> str:
        """The position after the last event that was yielded."""
        return self._cursor

    async def close(self) -> None:
        """Ends the iteration, and removes the watch from the guest."""
        with cleaning_up():
            await finishes(self._disconnect(), _UNWATCH_SECONDS)

    async def __aiter__(self) -> AsyncIterator[FileEvent]:
        while not self._closing:
            if self._events:
                event = self._events.popleft()
                self._cursor = event.cursor
                yield event
                continue
            fetching = self._fetching = self._fetching or background(self._fetch(DEFAULT_HOLD_SECONDS))
            await asyncio.wait([fetching])
            if self._fetching is fetching:
                self._fetching = None
            if not self._closing:
                fetching.result()

    async def __aenter__(self) -> Watch:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<Watch {to_text(self._request.path, self._request.path_bytes)!r}>"

    async def _begin(self) -> None:
        resumed = bool(self._cursor)
        self._channel.resources.add(self)
        try:
            await self._fetch(0)
        except BaseException as error:
            # A watch that we only resumed may be someone else's, and one that was refused does not exist.
            if resumed or isinstance(error, VMError):
                self._channel.resources.discard(self)
            else:
                await self.close()
            raise
        if self._closing:
            raise VMError("ABORTED", f"the connection to {self._channel.target} was closed by this client")
        self._keeping_alive = background(self._keep_alive())

    async def _fetch(self, hold: float) -> None:
        request, begun = self._request, time.monotonic()
        request.wait_ms = min(milliseconds("timeout", hold), self._channel.limit("max_wait_ms"))
        answer = await self._channel.call(Rpc.watch, request, hold=hold + _LISTING_SECONDS)
        if not answer.cursor:
            raise broken("its answer to Watch has no cursor")
        self._events.extend(map(_to_event, answer.events))
        request.cursor = answer.cursor
        if not self._events:
            self._cursor = answer.cursor
            if hold and time.monotonic() - begun < POLL_PAUSE_SECONDS:
                await asyncio.sleep(POLL_PAUSE_SECONDS)

    async def _keep_alive(self) -> None:
        """Makes a call now and then, or the guest would end the idle watch and a busy caller would get an overflow."""
        while True:
            await asyncio.sleep(self._channel.limit("watch_idle_ms") / 3000)
            if self._fetching and not self._fetching.done():
                continue
            # Discarding the answer is safe, since reading does not consume events. The next real call gets any error
            # too.
            probe = pb.WatchRequest()
            probe.CopyFrom(self._request)
            probe.wait_ms = 0
            with contextlib.suppress(VMError):
                await self._channel.call(Rpc.watch, probe)

    async def _unwatch(self) -> None:
        cursor = self._request.cursor
        request = pb.UnwatchRequest(cursor=cursor) if cursor else pb.UnwatchRequest(id=self._request.id)
        # If this fails, the idle watch expires in the guest by itself.
        with contextlib.suppress(VMError):
            await self._channel.call(Rpc.unwatch, request, retries=Retries(self._channel, _UNWATCH_SECONDS))

    def _disconnect(self) -> asyncio.Task[None]:
        if not self._closing:
            self._channel.resources.discard(self)
            for task in filter(None, (self._keeping_alive, self._fetching)):
                task.cancel()
            self._closing = self._channel.linger(self._unwatch())
        return self._closing


async def open_watch(channel: Channel, request: pb.WatchRequest) -> Watch:
    watch = Watch(channel, request)
    await watch._begin()
    return watch


def _to_event(message: pb.FileEvent) -> FileEvent:
    path = to_text(message.path, message.path_bytes)
    if message.type not in _TYPES:
        # A type of event from a newer backend is reported as "overflow", and may have no path.
        path = path or "."
    if path != ".":
        check_inside(path)
    return FileEvent(_TYPES.get(message.type, "overflow"), path, message.is_directory, message.cursor)
