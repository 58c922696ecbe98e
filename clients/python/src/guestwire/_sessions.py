"""Sessions, which carry a shell's directory, variables and functions from one line to the next."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from ._commands import Commands
from ._convert import to_time
from ._errors import broken, invalid
from ._handles import Child
from ._options import Data, ExecOptions, Name, SpawnOptions
from ._records import Result
from ._requests import check_text, random_id, to_name
from ._tasks import await_shielded, awaitable_context, background, run_all
from ._wire.calls import Rpc
from ._wire.channel import Channel
from ._wire.codec import build
from .v1 import session_pb2 as pb

if TYPE_CHECKING:
    from typing_extensions import Unpack

_CLOSED_AT_ONCE = 16


@dataclasses.dataclass(frozen=True, slots=True)
class SessionInfo:
    name: str
    user: str
    """The user that runs the lines. It is empty if they run as the agent's own user."""
    shell: str
    cwd: str
    """The working directory of the next line."""
    created_at: datetime
    used_at: datetime | None
    """When the session's most recent line started."""


class Session:
    """Carries a shell's directory, variables and functions from one line to the next.

    Each line is an execution of its own, so stopping a line never ends the session. Leaving a `with` block closes the
    session, unless it was given a name.
    """

    def __init__(self, commands: Commands, sessions: Sessions, info: SessionInfo) -> None:
        self.name = info.name
        self.shell = info.shell
        self._commands = commands
        self._sessions = sessions

    async def run(self, line: str, **options: Unpack[ExecOptions]) -> Result:
        """Runs a shell line to its end, like `VM.shell`. Its changes to the session apply to the lines after it."""
        self._check(options)
        options["session"] = self.name
        return await self._commands.shell(line, options)

    @awaitable_context
    async def spawn(self, line: str, *, stdin: bool | Data = True, **options: Unpack[SpawnOptions]) -> Child:
        """Starts a shell line in the background. The line sees the session's state, but cannot change it."""
        self._check(options)
        options["session"] = self.name
        return await self._commands.spawn((), stdin, options, line=line, background=True)

    async def close(self) -> None:
        """Closes the session and discards its state. Lines that are still running continue."""
        await self._sessions.close(self.name)

    async def __aenter__(self) -> Session:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.name in self._sessions.unnamed:
            await await_shielded(background(self.close()))

    def __repr__(self) -> str:
        return f"<Session {self.name}>"

    def _check(self, options: ExecOptions | SpawnOptions) -> None:
        if options.get("session") not in (None, self.name):
            raise invalid("session", f"is {options['session']!r}, but the call was made on {self.name!r}")


class Sessions:
    """The calls of SessionService."""

    def __init__(self, channel: Channel) -> None:
        self.unnamed: set[str] = set()
        """The open sessions whose names this client generated. No other client knows them, so none would close them."""
        self._channel = channel

    async def open(
        self,
        name: str | None,
        *,
        user: str | None,
        shell: str | None,
        cwd: Name | None,
        env: Mapping[str, str] | None,
        login: bool,
    ) -> SessionInfo:
        if user is not None:
            self._channel.need("user")
        request = build(
            pb.OpenSessionRequest,
            name=random_id() if name is None else check_text("name", name),
            generated_name=name is None,
            user=user,
            shell=shell,
            cwd=None if cwd is None else to_name("cwd", cwd),
            env=dict(env or {}),
            no_login=not login,
        )
        self._channel.need("sessions")
        if name is None:
            # Remember the name first, since a call that is cancelled may still have opened the session.
            self.unnamed.add(request.name)
        answer = await self._channel.call(Rpc.open_session, request)
        if answer.session.name != request.name:
            raise broken(f"it answered about another session than {request.name}")
        return _to_info(answer.session)

    async def list(self) -> list[SessionInfo]:
        answer = await self._channel.call(Rpc.list_sessions, pb.ListSessionsRequest())
        return [_to_info(each) for each in answer.sessions]

    async def close(self, name: str) -> None:
        request = build(pb.CloseSessionRequest, name=check_text("name", name))
        await self._channel.call(Rpc.close_session, request)
        self.unnamed.discard(name)

    async def close_unnamed(self) -> None:
        await run_all([functools.partial(self.close, name) for name in self.unnamed], _CLOSED_AT_ONCE)


def _to_info(message: pb.Session) -> SessionInfo:
    used_at = to_time(message.used_at) if message.HasField("used_at") else None
    return SessionInfo(message.name, message.user, message.shell, message.cwd, to_time(message.created_at), used_at)
