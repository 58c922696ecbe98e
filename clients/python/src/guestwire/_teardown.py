from __future__ import annotations

import asyncio

from ._errors import VMError, failure
from ._sessions import Sessions
from ._starts import CALLS_AT_ONCE, Starts
from ._stream.registry import Registry
from ._tasks import await_shielded, background, run_all
from ._wire.channel import Channel

# How long `dispose` waits for the last output of what it stopped.
_LAST_OUTPUT_SECONDS = 2
# How long the last acknowledgements and confirmations may take. `dispose` waits longer, since it promises to free what
# the backend keeps.
_CLOSE_LINGER_SECONDS = 2
_DISPOSE_LINGER_SECONDS = 10
# How long `close` waits for a detached program that reads none of its remaining input.
_INPUT_STALL_SECONDS = 30


class Teardown:
    """Carries out `VM.close` and `VM.dispose`.

    `close` ends the client's streams, delivers input that is still owed, and disconnects. `dispose` first stops the
    executions that this client started, and frees what the backend keeps for them.
    """

    def __init__(self, channel: Channel, starts: Starts, registry: Registry, sessions: Sessions) -> None:
        self.closing: asyncio.Task[None] | None = None
        self._channel = channel
        self._starts = starts
        self._registry = registry
        self._sessions = sessions

    async def close(self) -> None:
        await await_shielded(self.begin_closing(_CLOSE_LINGER_SECONDS))

    async def dispose(self) -> None:
        registry = self._registry
        try:
            if not self.closing:
                ids = await self._starts.stop_all(
                    failure("ABORTED", f"{self._channel.target} was disposed", started="no")
                )
                if stopped := [background(each.drained()) for each in registry.streaming if each.started_and_owned]:
                    await asyncio.wait(stopped, timeout=_LAST_OUTPUT_SECONDS)
                await run_all([confirmation.give_up for confirmation in registry.unconfirmed], CALLS_AT_ONCE)
                for id in ids:
                    self._channel.confirmations.add(id)
                await self._sessions.close_unnamed()
        except VMError as error:
            # Without `resume`, executions end with their connection.
            if error.code != "UNAVAILABLE" or self._channel.has("resume"):
                raise
        finally:
            await self.begin_closing(_DISPOSE_LINGER_SECONDS)

    def begin_closing(self, linger_seconds: float) -> asyncio.Task[None]:
        if not self.closing:
            reason = VMError("ABORTED", f"the connection to {self._channel.target} was closed by this client")
            for remote in list(self._registry.streaming):
                remote.close(reason)
            for resource in list(self._channel.resources):
                resource._disconnect()
            self.closing = background(self._close(reason, linger_seconds))
        return self.closing

    async def _close(self, reason: VMError, linger_seconds: float) -> None:
        deliveries = [each.deliver(_INPUT_STALL_SECONDS) for each in self._registry.inputs]
        try:
            for outcome in await asyncio.gather(*deliveries, return_exceptions=True):
                if outcome:
                    raise outcome
        finally:
            await self._channel.close(reason, linger_seconds)
