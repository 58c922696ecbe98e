import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar

from google.protobuf.message import Message

from .._convert import to_info
from .._errors import LinkError, VMError, lacking
from .._records import Info
from .._tasks import background
from .._transport.link import Link
from ..v1 import process_pb2, system_pb2
from .call import Attempt
from .calls import Calls, Rpc
from .codec import MAX_RECORD_BYTES
from .confirmations import Confirmations
from .recovery import Recovery
from .retries import Retries

M = TypeVar("M", bound=Message)
R = TypeVar("R", bound=Message)

# A short silence limit is meant to find a dead connection quickly. A busy guest may still need this long to answer a
# call.
_MIN_PATIENCE_SECONDS = 10
# One cut may be chance. A second suggests that the link cannot carry the whole answer.
_CUT_ANSWERS_BEFORE_PARTS = 2
# Each limit that the client relies on has two values here: the default, for a backend that reports none, and a cap,
# because the backend is untrusted.
_LIMITS = {
    "exec_output_bytes": (1 << 20, 64 << 20),
    "window_bytes": (4 << 20, 64 << 20),
    "exec_timeout_ms": (600_000, 86_400_000),
    "id_memory_ms": (600_000, 86_400_000),
    "heartbeat_ms": (15_000, 600_000),
    "upload_idle_ms": (60_000, 600_000),
    "max_wait_ms": (600_000, 600_000),
    "watch_idle_ms": (120_000, 600_000),
}


class Resource(Protocol):
    """What a client has open beside its executions, such as a listener or a watch."""

    def _disconnect(self) -> object:
        """The client is closing. Any last call goes through `Channel.linger`."""


class Channel:
    """Makes calls to one backend, and repeats them across lost connections.

    Each call has a `Retries`, which decides whether it may be sent again. All calls share one `Recovery`, which waits
    for the backend to answer again.
    """

    info: Info
    """The backend's latest answer to Info."""

    def __init__(
        self,
        target: str,
        calls: Calls,
        reconnect: float,
        silence: float,
        on_connection: Callable[[VMError | None], object] | None,
    ) -> None:
        self.target = target
        self.calls = calls
        self.reconnect = reconnect
        self.recovery = Recovery(self._probe, on_connection)
        self.confirmations = Confirmations(self)
        self.resources: set[Resource] = set()
        self.duplex = True
        """Turned off if a proxy turns out not to carry bidirectional calls."""
        self.next_token: str | None = None
        """The new token in a Restored call that is under way. The backend may demand it before it answers that call."""
        self._link: Link = calls.link
        self._silence = silence
        self._lingering: set[asyncio.Task[Any]] = set()

    async def open(self, wait: float) -> None:
        """Waits for the backend's first answer."""
        try:
            if not wait:
                return await self._probe()
            cause = await self.recovery.wait(wait)
        except VMError as error:
            if error.code != "UNAVAILABLE":
                raise
            raise VMError("UNAVAILABLE", f"cannot reach {self.target}: {error.message}") from error
        if cause:
            raise VMError("UNAVAILABLE", f"cannot reach {self.target} within {wait:g} s: {cause.message}") from cause

    def has(self, capability: str) -> bool:
        return capability in self.info.capabilities

    def need(self, capability: str) -> None:
        """Raises unless the backend has the capability. Use it for a field that would be silently ignored."""
        if not self.has(capability):
            raise lacking(capability)

    def limit(self, name: str) -> int:
        usual, most = _LIMITS[name]
        return min(self.info.limits[name] or usual, most)

    def patience(self, hold: float) -> float:
        """The time limit for a call that the backend may hold for `hold`. A dead connection is noticed sooner."""
        return hold + max(2 * self._silence, _MIN_PATIENCE_SECONDS)

    async def call(
        self,
        method: Callable[[Rpc, R], Awaitable[M]],
        request: R,
        *,
        hold: float = 0,
        data_bytes: int = 0,
        retries: Retries | None = None,
        fetch_in_parts: Callable[[], Awaitable[M | None]] | None = None,
    ) -> M:
        """Makes a unary call, and repeats it for as long as `retries` allows.

        `hold` is how long the backend may wait before it answers, and `data_bytes` is how much the answer may hold
        beside a record. `fetch_in_parts` is another way to get an answer that keeps being cut short. If that returns
        None, the call is repeated as usual.
        """
        retries = retries or Retries(self)
        while True:
            attempt = retries.begin(hold)
            try:
                answer = await self._unary(attempt, method, request, MAX_RECORD_BYTES + data_bytes)
                retries.in_doubt = True
                return answer
            except VMError as error:
                await retries.after(error)
            fetches_in_parts = attempt.answer_began and retries.cut_answers == _CUT_ANSWERS_BEFORE_PARTS
            if fetches_in_parts and fetch_in_parts and (fetched := await fetch_in_parts()) is not None:
                return fetched

    async def refresh_info(self) -> Info:
        self._update_info(await self.call(Rpc.info, system_pb2.InfoRequest()))
        return self.info

    async def confirm(self, ids: list[str]) -> None:
        """Makes one attempt at Confirm. `Confirmations` decides when to try again."""
        await self.call(Rpc.confirm, process_pb2.ConfirmRequest(ids=ids), retries=Retries(self, 0))

    def linger(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Gives background work, such as a last acknowledgement, a moment to end before `close` cuts it off."""
        task = background(work)
        self._lingering.add(task)
        task.add_done_callback(self._lingering.discard)
        return task

    async def close(self, reason: VMError, linger_seconds: float) -> None:
        deadline = time.monotonic() + linger_seconds
        self.confirmations.stop_batching()
        try:
            while self._lingering and (left := deadline - time.monotonic()) > 0:
                await asyncio.wait(self._lingering, timeout=left)
        finally:
            await self._link.close(reason)

    async def _probe(self) -> None:
        self._update_info(
            await self._unary(Attempt(self.patience(0)), Rpc.info, system_pb2.InfoRequest(), MAX_RECORD_BYTES)
        )

    async def _unary(self, attempt: Attempt, method: Callable[[Rpc, R], Awaitable[M]], request: R, max_bytes: int) -> M:
        token = self.calls.token
        try:
            answer = await self.calls.unary(attempt, method, request, max_bytes)
        except VMError as error:
            newer = self.next_token or self.calls.token
            if error.code != "UNAUTHENTICATED" or newer == token:
                raise
            self.calls.token = newer
            raise LinkError("its token was replaced during the call") from error
        self.recovery.reached()
        self.confirmations.schedule()
        return answer

    def _update_info(self, info: system_pb2.InfoResponse) -> None:
        self.info = to_info(info)
        if self._link.target.kind == "command":
            self._link.redial = self.has("resume")
