import asyncio
import contextlib
import dataclasses
import math
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ._errors import GONE, VMError, with_facts
from ._executions import Executions
from ._records import Record
from ._requests import random_id
from ._tasks import background
from ._wire.channel import Channel
from ._wire.recovery import log
from ._wire.retries import Retries
from .v1 import process_pb2

T = TypeVar("T")

_FIRST_SWEEP_AT = 4096
_CANCELS_AT_ONCE = 256


@dataclasses.dataclass(eq=False)
class Start:
    """What makes a start safe to repeat."""

    id: str
    instance_id: str
    retries: Retries
    live: dict["Start", bool]
    """Those that may still need stopping. True for one that has ended and left children."""

    def ended(self, record: Record) -> None:
        if record.active or self not in self.live:
            return
        if record.has_survivors:
            self.live[self] = True
        else:
            self.forget()

    def forget(self) -> None:
        self.live.pop(self, None)


class Starts:
    """Runs starts exactly once, and remembers those that may still need stopping."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._live: dict[Start, bool] = {}
        self._sweep_at: float = _FIRST_SWEEP_AT
        self._refusal: VMError | None = None

    async def run(
        self,
        request: process_pb2.ExecRequest | process_pb2.SpawnRequest,
        send: Callable[[Start], Coroutine[Any, Any, T]],
        *,
        detached: bool = False,
        salvage: Callable[[], object] = lambda: None,
    ) -> T:
        """Gives `request` its id and instance and sends it. `salvage` is told if nobody will get the answer."""
        id, instance_id = request.id, request.instance_id
        may_begin_again = not id and not instance_id
        while True:
            start = self._begin(id or random_id(), instance_id or self._channel.info.instance_id, detached)
            request.id, request.instance_id = start.id, start.instance_id
            sending = background(send(start))
            try:
                return await asyncio.shield(sending)
            except asyncio.CancelledError:
                salvage()
                await self._stop(start, sending)
                raise
            except VMError as error:
                in_doubt, detail = start.retries.in_doubt, error.detail
                if not in_doubt or detail.started == "no":
                    start.forget()
                if error.code == "INTERRUPTED":
                    with contextlib.suppress(VMError):
                        await self._channel.refresh_info()
                    # An id made here, sent once and refused, never ran: the instance had changed before this call.
                    if may_begin_again and not in_doubt:
                        may_begin_again = False
                        continue
                started = detail.started or ("unknown" if in_doubt else "no")
                raise with_facts(error, execution_id=start.id, started=started) from error.__cause__

    async def stop_all(self, refusal: VMError) -> None:
        """Refuses new starts and stops the others. Raises if one of them may live on."""
        self._refusal = refusal
        queue = list(self._live)
        self._live.clear()

        async def work() -> None:
            while queue:
                await self._cancel(queue.pop())

        workers = [work() for _ in range(min(len(queue), _CANCELS_AT_ONCE))]
        for outcome in await asyncio.gather(*workers, return_exceptions=True):
            if outcome:
                raise outcome

    def _begin(self, id: str, instance_id: str, detached: bool) -> Start:
        if self._refusal:
            raise with_facts(self._refusal)
        # A repeat that came after the backend had forgotten the id would run again.
        start = Start(id, instance_id, Retries(self._channel, self._channel.limit("id_memory_ms") / 1000), self._live)
        if not detached:
            self._live[start] = False
        if len(self._live) >= self._sweep_at:
            self._sweep_at = math.inf
            background(self._sweep())
        return start

    async def _stop(self, start: Start, sending: asyncio.Task[T]) -> None:
        """Answers a cancellation with Cancel, which also bars a start that has yet to arrive.

        The start's own call stays open, since the backend keeps a result until it is delivered. A second
        cancellation ends the wait, and the stop goes on.
        """
        if start.retries.withdraw():
            sending.cancel()
            start.forget()
            return
        try:
            await asyncio.shield(background(self._cancel(start)))
        except VMError as error:
            # The cancellation must reach the caller as it is, or asyncio's timeouts and task groups would break.
            sending.cancel()
            log.warning("%s could not be stopped, and may run until it counts as abandoned: %r", start.id, error)

    async def _cancel(self, start: Start) -> None:
        try:
            start.ended(await Executions(self._channel, start.instance_id).cancel(start.id))
        except VMError as error:
            if error.code not in GONE:
                raise
            start.forget()

    async def _sweep(self) -> None:
        """Nothing tells the client when survivors end, so a long-lived one asks now and then."""
        for start in [start for start, ended in self._live.items() if ended]:
            try:
                start.ended(await Executions(self._channel, start.instance_id).get(start.id))
            except VMError as error:
                if error.code not in GONE:
                    break
                start.forget()
        self._sweep_at = len(self._live) + _FIRST_SWEEP_AT
