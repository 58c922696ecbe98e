import asyncio

from .._errors import LinkError, VMError, fresh
from .._tasks import background, finishes
from .dial import dial, tls_context
from .session import Session
from .target import Target


class Link:
    """Keeps one connection to a target, and dials again when a call finds it gone."""

    def __init__(self, target: Target, ca: str | bytes | None, silence: float) -> None:
        self.target = target
        self.redial = target.kind != "local"
        """False if the agent belongs to this one connection, so that dialling again would start a different agent."""
        self._tls = tls_context(ca) if target.kind == "https" else None
        self._silence = silence
        self._sessions: set[Session] = set()
        self._current: Session | None = None
        self._dialing: asyncio.Task[None] | None = None
        self._closed: VMError | None = None

    async def session(self) -> Session:
        """Returns a connection that can take another call. The caller must open that call before it next awaits."""
        dialled = False
        while not self._closed:
            current = self._current
            if current and current.wire.congested and self.redial:
                current.retire()
            if current and not (current.failure or current.retired):
                if not current.full:
                    return current
                if not await finishes(waiting := background(_change_of(current)), self._silence):
                    waiting.cancel()
                    raise LinkError("it has no room for another call")
            elif current and not self.redial:
                why = current.failure.message if current.failure else "it is closing"
                raise LinkError(f"its private agent is gone ({why})", permanent=True)
            elif current and dialled:
                raise fresh(current.failure or LinkError("the server is closing the connection"))
            else:
                await self._share_dial()
                dialled = True
        raise fresh(self._closed)

    async def close(self, reason: VMError) -> None:
        """Fails every open call, and every later one, and waits until any program of the target has ended."""
        self._closed = reason
        if self._dialing:
            self._dialing.cancel()
        for session in self._sessions:
            session.destroy(reason)
        if self._sessions:
            await asyncio.wait([session.gone for session in self._sessions])

    async def _share_dial(self) -> None:
        if not self._dialing or self._dialing.done():
            self._dialing = background(self._dial())
        dialing = self._dialing
        await asyncio.wait([dialing])
        if not dialing.cancelled() and (error := dialing.exception()):
            raise fresh(error) if isinstance(error, VMError) else error

    async def _dial(self) -> None:
        session = Session(self._silence)
        self._sessions.add(session)
        session.gone.add_done_callback(lambda _: self._sessions.discard(session))
        greeting = background(self._greet(session))
        try:
            if not await finishes(greeting, self._silence):
                raise LinkError(f"it did not answer within {self._silence:g} s")
            greeting.result()
        except BaseException:
            greeting.cancel()
            session.destroy(LinkError("the dial was given up"))
            raise
        self._current = session

    async def _greet(self, session: Session) -> None:
        if not session.failure:
            await dial(self.target, self._tls, session)
        while not session.greeted:
            if session.failure:
                raise fresh(session.failure)
            await session.changes.wait()


async def _change_of(session: Session) -> None:
    if session.full and not (session.failure or session.retired):
        await session.changes.wait()
