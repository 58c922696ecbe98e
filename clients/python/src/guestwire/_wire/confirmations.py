from __future__ import annotations

import asyncio
import itertools
from collections.abc import Coroutine
from typing import Any, Protocol

from .._errors import VMError

_BATCH_SECONDS = 0.05
_BATCH_IDS = 256
_BATCH_RESULT_BYTES = 256 << 10
_MAX_IDS_PER_CALL = 1024
# Past this the oldest is forgotten, and the backend keeps that ending until it counts as abandoned.
_MAX_WAITING_IDS = 16_384


class ConfirmContext(Protocol):
    """What `Confirmations` uses of a `Channel`."""

    def has(self, capability: str) -> bool: ...

    def linger(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]: ...

    async def confirm(self, ids: list[str]) -> None: ...


class Confirmations:
    """Tells the backend which endings have arrived, so that it need not keep them for a retry.

    The ids are sent in batches and in the background, so no command waits for a Confirm or fails with one. A batch that
    fails does not make the client redial. It is sent again once the backend has answered some other call.
    """

    def __init__(self, channel: ConfirmContext) -> None:
        self._channel = channel
        self._waiting: dict[str, None] = {}
        self._result_bytes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._sending: asyncio.Task[None] | None = None
        self._closing = False

    def add(self, id: str, result_bytes: int = 0) -> None:
        if not self._channel.has("confirm"):
            return
        self._waiting[id] = None
        self._result_bytes += result_bytes
        if len(self._waiting) > _MAX_WAITING_IDS:
            del self._waiting[next(iter(self._waiting))]
        self.schedule()

    def schedule(self) -> None:
        """Sends the waiting ids: at once if they make a full batch, and otherwise after a short delay."""
        if not self._waiting or self._sending:
            return
        if self._closing or len(self._waiting) >= _BATCH_IDS or self._result_bytes >= _BATCH_RESULT_BYTES:
            self._send()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._send)

    def stop_batching(self) -> None:
        """The client is closing, so every id goes at once."""
        self._closing = True
        self.schedule()

    def _send(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self._result_bytes = 0
        self._sending = self._channel.linger(self._call(list(itertools.islice(self._waiting, _MAX_IDS_PER_CALL))))

    async def _call(self, ids: list[str]) -> None:
        try:
            # The first attempt may only find out that the connection is gone. The second dials a new one.
            settled = await self._attempt(ids) or await self._attempt(ids)
        finally:
            self._sending = None
        if settled:
            for id in ids:
                self._waiting.pop(id, None)
            self.schedule()

    async def _attempt(self, ids: list[str]) -> bool:
        """Returns False if the batch should be sent again later."""
        try:
            await self._channel.confirm(ids)
        except VMError as error:
            return error.code not in ("UNAVAILABLE", "QUOTA_EXCEEDED")
        return True
