"""Runs each start at most once.

Every start carries an id and the instance id that the client expects. If its answer is lost, the same request is sent
again. A backend that knows the id joins the first run, and a backend with another instance id refuses it. So a repeat
never runs the program a second time.

The client also remembers each start that may still be running, or may have left children, so that `dispose` can stop
it.
"""

import asyncio
import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from ._chosen_ids import ChosenIds, key_of
from ._errors import GONE, VMError, failure, with_facts
from ._executions import Executions
from ._records import Record
from ._requests import random_id
from ._tasks import await_shielded, background, run_all
from ._wire.channel import Channel
from ._wire.recovery import log
from ._wire.retries import Retries
from .v1 import process_pb2

T = TypeVar("T")

_PRUNE_INTERVAL = 4096
# The rest of `id_memory_ms` is for the time that a repeat takes to arrive.
_SAFE_SHARE_OF_ID_MEMORY = 0.75
CALLS_AT_ONCE = 256
"""How many executions `dispose` deals with at a time."""


@dataclasses.dataclass(eq=False)
class Start:
    """What makes a start safe to repeat."""

    id: str
    instance_id: str
    retries: Retries
    live: dict["Start", bool]
    """The starts that `dispose` must stop. The value is True for one that has ended and may have left children."""

    def ended(self, record: Record) -> None:
        if record.active:
            return
        if record.has_survivors:
            self.may_have_left_children()
        else:
            self.forget()

    def may_have_left_children(self) -> None:
        if self in self.live:
            self.live[self] = True

    def forget(self) -> None:
        self.live.pop(self, None)


class Starts:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._live: dict[Start, bool] = {}
        self._chosen_ids = ChosenIds()
        self._prune_at: float = _PRUNE_INTERVAL
        self._refusal: VMError | None = None

    async def run(
        self,
        request: process_pb2.ExecRequest | process_pb2.SpawnRequest,
        send: Callable[[Start], Coroutine[Any, Any, T]],
        *,
        detached: bool = False,
        on_cancel: Callable[[], object] = lambda: None,
    ) -> T:
        """Fills in the id and the instance id, and sends `request`. `on_cancel` is called if the caller gives up."""
        if request.name:
            self._channel.need("names")
        if request.HasField("session"):
            self._channel.need("sessions")
        id, instance_id = request.id, request.instance_id
        may_begin_again = not id and not instance_id
        request.generated_id |= not id
        request.will_confirm = not detached and self._channel.has("confirm")
        while True:
            info = self._channel.info
            key = key_of(id, info)
            used_under = self._chosen_ids.get(key)
            expected = instance_id or used_under or info.instance_id
            start = self._begin(id or random_id(), expected, detached=detached, generated_id=request.generated_id)
            if first_use := bool(key) and used_under is None:
                self._chosen_ids.remember(key, start.instance_id)
            request.id, request.instance_id = start.id, start.instance_id
            sending = background(self._send(send, start, request.will_confirm))
            try:
                return await asyncio.shield(sending)
            except asyncio.CancelledError:
                on_cancel()
                await self._stop(start, sending)
                raise
            except VMError as error:
                in_doubt, detail = start.retries.in_doubt, error.detail
                if _is_ending(error) and detail.started == "yes":
                    start.may_have_left_children()
                elif detail.started == "no" or not (in_doubt or detail.started == "unknown"):
                    start.forget()
                if first_use and not in_doubt and detail.started != "yes":
                    self._chosen_ids.forget(key)
                if error.code == "INTERRUPTED":
                    with contextlib.suppress(VMError):
                        await self._channel.refresh_info()
                    # A generated id that was sent only once, and was refused, never ran: the instance id had changed
                    # before the call was made. So the command can be started again, under a new id and the new instance
                    # id.
                    renewed = self._channel.info.instance_id != start.instance_id
                    if may_begin_again and renewed and not in_doubt and detail.started != "yes":
                        may_begin_again = False
                        continue
                started = detail.started or ("unknown" if in_doubt else "no")
                raise with_facts(error, execution_id=start.id, started=started) from error.__cause__

    async def stop_all(self, refusal: VMError) -> list[str]:
        """Refuses new starts, and stops the others. Raises if one of them may live on.

        Returns the ids whose endings are this client's to confirm. An execution that has had another owner is left out,
        since that owner may still want the ending.
        """
        self._refusal = refusal
        starts = list(self._live)
        self._live.clear()
        ids: list[str] = []

        async def stop(start: Start) -> None:
            record = await self._cancel(start)
            if record and record.owner_epoch <= 1:
                ids.append(start.id)

        await run_all([functools.partial(stop, start) for start in starts], CALLS_AT_ONCE)
        return ids

    async def _send(self, send: Callable[[Start], Coroutine[Any, Any, T]], start: Start, will_confirm: bool) -> T:
        """Confirms an error that is an ending. That is done here, since this task outlives a cancelled caller."""
        try:
            return await send(start)
        except VMError as error:
            if will_confirm and _is_ending(error):
                self._channel.confirmations.add(start.id)
            raise

    def _begin(self, id: str, instance_id: str, *, detached: bool, generated_id: bool) -> Start:
        if self._refusal:
            raise with_facts(self._refusal)
        # The retries end before the backend may forget the id, since a later repeat would run the program again.
        remembered = self._channel.limit("id_memory_ms") / 1000
        start = Start(id, instance_id, Retries(self._channel, remembered), self._live)
        # From revision 2 on, a backend remembers a chosen id until the guest reboots, so such an id needs no guard.
        if generated_id or self._channel.info.protocol_revision < 2:
            start.retries.before_repeat = _guard_against_late_repeat(self._channel, start)
        if not detached:
            self._live[start] = False
        if len(self._live) >= self._prune_at:
            self._prune_at = math.inf
            background(self._prune_survivors())
        return start

    async def _stop(self, start: Start, sending: asyncio.Task[T]) -> None:
        """Stops a start whose caller was cancelled. Cancel also keeps a start that has not arrived yet from running.

        The start's own call stays open, since the backend keeps a result until it has been delivered. A second
        cancellation ends the wait, and the stop goes on in the background.
        """
        if start.retries.withdraw():
            sending.cancel()
            start.forget()
            return
        try:
            await await_shielded(background(self._cancel(start)))
        except VMError as error:
            # The cancellation must reach the caller as it is, or asyncio's timeouts and task groups would break.
            sending.cancel()
            log.warning("%s could not be stopped, and may run until it counts as abandoned: %r", start.id, error)

    async def _cancel(self, start: Start) -> Record | None:
        """Returns the final record, or None if the backend no longer has one."""
        try:
            record = await Executions(self._channel, start.instance_id).cancel(start.id)
        except VMError as error:
            if error.code not in GONE:
                raise
            start.forget()
            return None
        start.ended(record)
        return record

    async def _prune_survivors(self) -> None:
        """Asks which surviving children have ended, to keep the list short. Nothing else would tell the client."""
        for start in [start for start, ended in self._live.items() if ended]:
            try:
                start.ended(await Executions(self._channel, start.instance_id).get(start.id))
            except VMError as error:
                if error.code not in GONE:
                    break
                start.forget()
        self._prune_at = len(self._live) + _PRUNE_INTERVAL


def _is_ending(error: VMError) -> bool:
    """Whether the backend's error tells how the execution ended, as opposed to refusing the call."""
    if error.code == "QUOTA_EXCEEDED":
        return error.detail.started == "yes"
    return error.code == "START_FAILED" or (error.code == "ABORTED" and error.detail.started == "no")


def _guard_against_late_repeat(channel: Channel, start: Start) -> Callable[[], Awaitable[None]]:
    """Returns a check to run before each repeat of the start.

    A repeat that arrives after the backend has forgotten the id would run again, as when the host has slept. So a late
    repeat is sent only once a Get has shown that the backend still knows the id.
    """
    id, instance_id = start.id, start.instance_id
    # This is the wall clock, since the monotonic clock stands still while the host sleeps.
    known_at = time.time()

    async def check() -> None:
        nonlocal known_at
        now = time.time()
        if abs(now - known_at) < channel.limit("id_memory_ms") / 1000 * _SAFE_SHARE_OF_ID_MEMORY:
            return
        try:
            await Executions(channel, instance_id).get(id)
        except VMError as error:
            if error.code != "NOT_FOUND":
                raise
            problem = f"the guest does not remember {id}, so whether it ran is unknown; it was not sent again"
            raise failure("EXPIRED", problem, started="unknown") from error
        known_at = now

    return check
