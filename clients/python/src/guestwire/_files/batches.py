"""Sends many small file calls together, as one Batch call."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from typing import Any

from .._convert import to_error
from .._errors import VMError, broken
from .._requests import random_id, to_bytes
from .._tasks import TaskPool
from .._wire.calls import Rpc
from .._wire.channel import Channel
from .._wire.codec import build
from .._wire.retries import Retries
from .._wire.rpc_error import MAX_MESSAGE_CHARS
from ..v1 import files_pb2 as pb
from .changes import Changes
from .entry import Entry

_BATCH_BYTES = 1 << 20
_BATCH_CALLS = 256
_BATCHES_AT_ONCE = 3
_ANSWER_BYTES = 4 << 20


class Batches:
    """Sends the batches of one copy or sync. The calls of a batch run in any order, so none may depend on another."""

    def __init__(self, changes: Changes, user: str | None) -> None:
        self.changes = changes
        self.channel = changes.channel
        if user is not None:
            self.channel.need("user")
        self.user = build(pb.StatRequest, user=user).user
        message_bytes = self.channel.info.limits["max_message_bytes"] or 4 * _BATCH_BYTES
        self.max_bytes = min(_BATCH_BYTES, message_bytes // 4, changes.budget_bytes // 16)

    def place(self, path: str) -> dict[str, Any]:
        """Returns the request fields for a path and the user."""
        return {"path_bytes": to_bytes("path", path), "user": self.user}

    def change_at(self, path: str, **fields: Any) -> dict[str, Any]:
        return {"id": random_id(), **self.place(path), **fields}

    async def each_group(
        self, entries: Iterable[Entry], work: Callable[[list[Entry]], Awaitable[None]], *, with_content: bool = False
    ) -> None:
        """Splits the entries into groups that each fit into one batch, and runs `work` on a few groups at a time."""

        async def run(group: list[Entry]) -> None:
            await work(group)

        async with TaskPool(_BATCHES_AT_ONCE) as pool:
            for group in self._groups(entries, with_content):
                await pool.add(run(group))

    async def change_each(
        self, entries: Iterable[Entry], call_for: Callable[[Entry], pb.BatchCall], harmless: Collection[str] = ()
    ) -> None:
        await self.each_group(entries, lambda group: self.change([call_for(entry) for entry in group], harmless))

    async def change(self, calls: list[pb.BatchCall], harmless: Collection[str] = ()) -> None:
        """Makes the changes, and raises the first failure whose errno is not in `harmless`."""
        while calls:
            request = pb.BatchRequest(calls=calls)
            # Each call has its own id, so a call that is moved to a later batch is still applied only once.
            answer = await self.changes.send(Rpc.batch, lambda: request, lambda: _halve(request))  # noqa: B023
            for result in _results(request, answer):
                if result.HasField("failure") and result.failure.detail.errno not in harmless:
                    raise error_of(result.failure)
            calls = calls[len(request.calls) :]

    async def read(self, calls: list[pb.BatchCall]) -> list[pb.BatchResult]:
        results: list[pb.BatchResult] = []
        while len(results) < len(calls):
            request = pb.BatchRequest(calls=calls[len(results) :])
            retries = _Halving(self.channel, request)
            answer = await self.channel.call(Rpc.batch, request, data_bytes=_ANSWER_BYTES, retries=retries)
            results += _results(request, answer)
        return results

    def _groups(self, entries: Iterable[Entry], with_content: bool) -> Iterator[list[Entry]]:
        group: list[Entry] = []
        weight = 0
        for entry in entries:
            cost = len(entry.path) + len(entry.target) + (entry.size if with_content else 0)
            if group and (weight + cost > self.max_bytes or len(group) == _BATCH_CALLS):
                yield group
                group, weight = [], 0
            group.append(entry)
            weight += cost
        if group:
            yield group


class _Halving(Retries):
    def __init__(self, channel: Channel, request: pb.BatchRequest) -> None:
        super().__init__(channel)
        self._request = request

    async def after(self, error: VMError) -> None:
        await super().after(error)
        _halve(self._request)


def error_of(failure: pb.BatchFailure) -> VMError:
    return to_error(failure.message[:MAX_MESSAGE_CHARS], failure.detail, "INTERNAL")


def _halve(request: pb.BatchRequest) -> None:
    """Halves a batch that was lost or refused, since a flaky connection may never last long enough for all of it."""
    del request.calls[(len(request.calls) + 1) // 2 :]


def _results(request: pb.BatchRequest, answer: pb.BatchResponse) -> list[pb.BatchResult]:
    if len(answer.results) != len(request.calls):
        raise broken(f"it answered {len(request.calls)} calls with {len(answer.results)} results")
    return list(answer.results)
