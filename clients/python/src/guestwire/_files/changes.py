"""Sends changes to the guest's files, and retries them without ever applying one twice.

Each change has an id, which the backend remembers for `id_memory_ms`. A retry under the same id gets the first
attempt's answer. So once an attempt may have reached the backend (`retries.in_doubt`), retries are safe only within
that time and only against the same instance of the backend. Past either bound, the caller is told that the outcome is
unknown. If the backend refuses a change because it is busy, the change backs off and is sent again.
"""

import asyncio
import collections
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from google.protobuf.message import Message

from .._errors import VMError, failure
from .._wire.calls import Rpc
from .._wire.channel import Channel
from .._wire.recovery import backoff
from .._wire.retries import Retries
from ..v1 import files_pb2 as pb

M = TypeVar("M", bound=Message)

# Removing or moving a large tree, or finishing a large file, may take this long.
_LONG_CHANGE_SECONDS = 600
# The fraction of the backend's id_memory_ms during which a change is retried. The rest allows for time in transit.
_REPEAT_SHARE = 4 / 5
# The limits whose refusals are temporary: the same call can succeed once the backend is less busy.
_TEMPORARY_LIMITS = ("memory_budget_bytes", "max_uploads", "max_streams")
_MIN_BUSY_WAIT_SECONDS = 60
# One client's changes in flight may fill a quarter of the backend's memory budget, up to this many bytes.
_MAX_SENDING_BYTES = 32 << 20
# The overhead that each call is charged on top of its content.
_CALL_BYTES = 32 << 10
_UNKNOWN = "it is unknown whether the change was made"


class _AttemptFailedError(Exception):
    def __init__(self, error: VMError) -> None:
        self.error = error


class _OneAttempt(Retries):
    """Ends the call at its first failure, so that it leaves the send queue before `recover` waits to reconnect."""

    async def after(self, error: VMError) -> None:
        raise _AttemptFailedError(error)

    async def recover(self, error: VMError) -> None:
        await super().after(error)


class Changes:
    """Sends one client's changes. It limits the bytes in flight, and further changes wait here in FIFO order."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._sending_bytes = 0
        self._waiting: collections.deque[tuple[int, asyncio.Future[None]]] = collections.deque()
        self._progress_at = 0.0
        """When the backend last accepted content. A refused change keeps retrying while others make progress."""

    @property
    def budget_bytes(self) -> int:
        return self.channel.info.limits["memory_budget_bytes"] or 4 * _MAX_SENDING_BYTES

    async def send(
        self,
        method: Callable[[Rpc, Any], Awaitable[M]],
        next_request: Callable[[], Any],
        on_repeat: Callable[[], None] = lambda: None,
    ) -> M:
        """Makes one change. `next_request` builds the request for each attempt, and `on_repeat` is called before a
        retry.
        """
        channel = self.channel
        repeat_seconds = channel.limit("id_memory_ms") / 1000 * _REPEAT_SHARE
        # Wait long enough for the backend to drop the idle uploads of a client that has vanished.
        busy_wait = max(_MIN_BUSY_WAIT_SECONDS, channel.limit("upload_idle_ms") / 1000 * 1.2)
        retries = _OneAttempt(channel, repeat_seconds)
        instance_id, since_first_sent, first_refused_at, refusals = "", _stopwatch(), 0.0, 0
        while True:
            request = next_request()
            content_bytes = _content_bytes(request)
            try:
                async with self._turn(content_bytes + _CALL_BYTES):
                    # While no attempt can have taken effect, treat this one as the first.
                    if not retries.in_doubt:
                        instance_id, since_first_sent = channel.info.instance_id, _stopwatch()
                    elif since_first_sent() > repeat_seconds:
                        problem = "no answer came while the backend was sure to remember the change"
                        raise failure("EXPIRED", f"{problem}, so {_UNKNOWN}")
                    request.instance_id = instance_id
                    answer = await channel.call(method, request, hold=_LONG_CHANGE_SECONDS, retries=retries)
                if content_bytes:
                    self._progress_at = time.monotonic()
                return answer
            except _AttemptFailedError as attempt:
                failed = attempt.error
            try:
                await retries.recover(failed)
            except VMError as error:
                if error.code == "INTERRUPTED" and error.detail.field == "instance_id":
                    # The backend has restarted. If no earlier attempt can have reached it, resend under the new
                    # instance id.
                    if retries.in_doubt or (await channel.refresh_info()).instance_id == instance_id:
                        raise
                    continue
                if error.code == "UNAVAILABLE" and retries.in_doubt:
                    raise VMError(error.code, f"{error.message}; {_UNKNOWN}", error.detail) from error.__cause__
                if error.code != "QUOTA_EXCEEDED" or error.detail.limit not in _TEMPORARY_LIMITS:
                    raise
                first_refused_at, refusals = first_refused_at or time.monotonic(), refusals + 1
                if time.monotonic() - max(first_refused_at, self._progress_at) > busy_wait:
                    raise
                retries.progress()
                await asyncio.sleep(backoff(refusals + 1))
            on_repeat()

    @contextlib.asynccontextmanager
    async def _turn(self, size: int) -> AsyncIterator[None]:
        admitted = asyncio.get_running_loop().create_future()
        self._waiting.append((size, admitted))
        self._admit_next()
        try:
            await admitted
            yield
        finally:
            if not admitted.cancelled():
                self._sending_bytes -= size
            self._admit_next()

    def _admit_next(self) -> None:
        max_bytes = min(_MAX_SENDING_BYTES, self.budget_bytes // 4)
        while self._waiting:
            size, admitted = self._waiting[0]
            if not admitted.cancelled():
                if self._sending_bytes and self._sending_bytes + size > max_bytes:
                    return
                self._sending_bytes += size
                admitted.set_result(None)
            self._waiting.popleft()


def _content_bytes(request: Any) -> int:
    if isinstance(request, pb.BatchRequest | pb.EditRequest):
        return request.ByteSize()
    return len(getattr(request, "data", b""))


def _stopwatch() -> Callable[[], float]:
    """Returns a function that measures the elapsed time by both clocks, and takes the larger.

    The monotonic clock stops while the host is suspended, and the wall clock can be set back.
    """
    monotonic, wall = time.monotonic(), time.time()
    return lambda: max(time.monotonic() - monotonic, time.time() - wall)
