import asyncio
import builtins
import math
import re
import time
from collections.abc import Mapping, Sequence
from signal import Signals
from typing import Any

from ._convert import STATUSES, names_of, to_output, to_record
from ._errors import GONE, VMError, broken
from ._keywords import names_nearest_keyword
from ._options import Scope
from ._records import Output, OutputPage, Record, Status
from ._requests import check_id, choice, milliseconds, random_id, seconds
from ._wire.calls import Rpc
from ._wire.channel import Channel
from ._wire.codec import build
from .v1 import process_pb2 as pb

DEFAULT_HOLD_SECONDS = 30
"""How long a backend holds a call that waits, unless it is told."""
POLL_PAUSE_SECONDS = 0.1
"""The pause before a loop calls again after no progress, in case the backend answers at once and does not wait."""

_GENERATED_ID = re.compile(r"[0-9a-f-]{24,}")
_SCOPES = {number: name.replace("_", "-") for number, name in names_of(pb.SignalScope).items()}
_MAX_KILL_GRACE_SECONDS = 600
_PAGE_BYTES = 8 << 20
_MAX_LIST_PAGES = 10_000
_MAX_LIST_CHARS = 64 << 20


class Executions:
    """Executions by id or by name, whoever started them."""

    def __init__(self, channel: Channel, instance_id: str | None = None, *, by_name: bool = False) -> None:
        # With an instance id, the backend can tell an id that it has forgotten (INTERRUPTED) from one that was never
        # used.
        self._channel = channel
        self._instance_id = instance_id
        self._by_name = by_name

    async def get(self, id: str) -> Record:
        """Returns the record. A name stands for the execution that has it now, or else for the last one that had it."""
        request = build(pb.GetRequest, id=check_id(id), instance_id=self._instance_id, or_name=self._may_be_name(id))
        record = to_record((await self._channel.call(Rpc.get, request)).record)
        if request.or_name and id not in (record.id, record.name):
            raise broken(f"it answered about another execution than {id}")
        return record

    @names_nearest_keyword
    async def list(
        self, *, statuses: Sequence[Status] = (), labels: Mapping[str, str] | None = None
    ) -> builtins.list[Record]:
        """Every record with any of `statuses` and all of `labels`, oldest first."""
        wanted = [choice("statuses", status, STATUSES) for status in statuses]
        request = build(pb.ListRequest, statuses=wanted, labels=dict(labels or {}))
        records: builtins.list[Record] = []
        chars = 0
        for _ in range(_MAX_LIST_PAGES):
            page = await self._channel.call(Rpc.list, request, data_bytes=_PAGE_BYTES)
            for message in page.records:
                records.append(to_record(message))
                chars += len(repr(records[-1]))
            if not page.next_page_token:
                return records
            if page.next_page_token == request.page_token or chars > _MAX_LIST_CHARS:
                break
            request.page_token = page.next_page_token
        raise broken(f"its list had not ended after {len(records)} records; narrow it by status or label")

    @names_nearest_keyword
    async def wait(self, id: str, *, timeout: float | None = None, until_exit: bool = False) -> Record:
        """Returns the record once its status is final, or as it is after `timeout`.

        With `until_exit` it returns at the exit, though children may still hold the output open.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else seconds("timeout", timeout))
        # A wait can outlast a restart or a restore. It names its instance, so that an execution which the backend has
        # forgotten is INTERRUPTED and not NOT_FOUND.
        about = {**await self._about(id), "instance_id": self._instance_id or self._channel.info.instance_id}
        while True:
            begun = time.monotonic()
            hold = min(max(deadline - begun, 0), DEFAULT_HOLD_SECONDS)
            wait_ms = min(milliseconds("timeout", hold), self._channel.limit("max_wait_ms"))
            request = build(pb.WaitRequest, wait_ms=wait_ms, until_exit=until_exit, **about)
            answer = await self._channel.call(Rpc.wait, request, hold=hold)
            record, now = to_record(answer.record), time.monotonic()
            if not record.active or (until_exit and record.exit) or now >= deadline:
                return record
            if now - begun < POLL_PAUSE_SECONDS:
                await asyncio.sleep(min(POLL_PAUSE_SECONDS, deadline - now))

    @names_nearest_keyword
    async def cancel(self, id: str, *, kill_grace: float | None = None, wait: bool = True) -> Record:
        """Stops the whole tree, and waits until it is gone. If the id is unknown, no later start under it will run."""
        grace_ms = milliseconds("kill_grace", kill_grace)
        request = build(pb.CancelRequest, kill_grace_ms=grace_ms, no_wait=not wait, **await self._about(id))
        hold = 0 if not wait else _MAX_KILL_GRACE_SECONDS if kill_grace is None else kill_grace
        answer = await self._channel.call(Rpc.cancel, request, hold=hold)
        return to_record(answer.record)

    @names_nearest_keyword
    async def send_signal(self, id: str, signal: str | int = "SIGTERM", *, scope: Scope = "process") -> bool:
        """Sends a signal exactly once, and says whether any process got it. A plain number is Linux's."""
        # A member of the host's enum goes by name, since its number may not be Linux's.
        named = signal.name if isinstance(signal, Signals) and not signal.name.startswith("SIGRT") else signal
        fields = {"name" if isinstance(named, str) else "number": named, **await self._about(id)}
        request = build(pb.SignalRequest, scope=choice("scope", scope, _SCOPES), request_id=random_id(), **fields)
        return (await self._channel.call(Rpc.signal, request)).delivered

    async def release(self, id: str) -> None:
        """Forgets a finished execution and its output."""
        request = build(pb.ReleaseRequest, **await self._about(id))
        await self._channel.call(Rpc.release, request)

    @names_nearest_keyword
    async def read_output(
        self,
        id: str,
        cursor: int = 0,
        *,
        max_bytes: int | None = None,
        timeout: float = DEFAULT_HOLD_SECONDS,
        owner_key: str | None = None,
    ) -> OutputPage:
        """One page of output, waiting up to `timeout` for some. The owner's key also acknowledges up to `cursor`."""
        fields = {"wait_ms": milliseconds("timeout", timeout), "owner_key": owner_key, **await self._about(id)}
        request = build(pb.ReadOutputRequest, cursor=cursor, max_bytes=max_bytes, **fields)
        page = await self._channel.call(
            Rpc.read_output, request, hold=timeout, data_bytes=max(request.max_bytes, _PAGE_BYTES)
        )
        events: builtins.list[Output] = [to_output(page.gap, cursor)] if page.HasField("gap") else []
        for message in page.output:
            events.append(to_output(message, events[-1].cursor if events else cursor))
        if (end := events[-1].cursor if events else cursor) != page.cursor:
            raise broken(f"its output ends at cursor {end}, not {page.cursor}")
        return OutputPage(tuple(events), end, page.done, to_record(page.record))

    async def _id_of(self, id: str) -> str:
        """Turns a name into an id. Only Get takes a name, so that a repeated call cannot reach the next holder of the
        name.
        """
        if not self._may_be_name(check_id(id)):
            return id
        try:
            return (await self.get(id)).id
        except VMError as error:
            if error.code not in GONE:
                raise
            return id

    def _may_be_name(self, id: str) -> bool:
        return self._by_name and self._channel.has("names") and not _GENERATED_ID.fullmatch(id)

    async def _about(self, id: str) -> dict[str, Any]:
        return {"id": await self._id_of(id), "instance_id": self._instance_id}
