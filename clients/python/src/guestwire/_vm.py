from __future__ import annotations

import asyncio
import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from ._commands import Commands, shell_program
from ._convert import to_defaults
from ._errors import VMError, failure
from ._executions import Executions
from ._files.files import Files
from ._handles import Child, Terminal
from ._keywords import check_keywords, names_nearest_keyword
from ._options import AttachOptions, Data, ExecOptions, Name, SpawnOptions
from ._ports import Forward, Port, Tunnel, dial, forward, wait_for_port
from ._records import Defaults, Info, Result
from ._requests import defaults_request, exec_request, spawn_request, timestamp
from ._reverse import Reverse, ReversePort, reverse
from ._sessions import Session, SessionInfo, Sessions
from ._spawn import Spawner
from ._starts import Starts
from ._stats import Stats, to_stats
from ._tasks import await_shielded, awaitable_context, background
from ._teardown import Teardown
from ._wire.calls import Rpc, check_token
from ._wire.channel import Channel
from ._wire.codec import build
from .v1 import process_pb2, system_pb2

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ENTROPY_BYTES = 32


class VM:
    """A guest. Leaving its `with` block calls `dispose`."""

    def __init__(self, channel: Channel) -> None:
        self.target = channel.target
        self.executions = Executions(channel, by_name=True)
        self.files = Files(channel)
        self._channel = channel
        self._sessions = Sessions(channel)
        starts = Starts(channel)
        self._spawner = Spawner(channel, starts)
        self._commands = Commands(channel, starts, self._spawner)
        self._teardown = Teardown(channel, starts, self._spawner.registry, self._sessions)
        self._disposing: asyncio.Task[None] | None = None

    @property
    def info(self) -> Info:
        """The backend's last answer to Info. It is renewed at the connect, after each redial, and by `refresh_info`."""
        return self._channel.info

    async def refresh_info(self) -> Info:
        return await self._channel.refresh_info()

    async def exec(self, argv: Sequence[Name], **options: Unpack[ExecOptions]) -> Result:
        """Runs a program to its end, with no shell.

        Any exit code or signal is a result. If the program was stopped, as by its timeout, that is an error. Cancelling
        the call, or Ctrl-C, stops the whole tree before the exception goes on.
        """
        return await self._commands.run(exec_request(argv, options), options)

    async def shell(
        self, command: str, *, shell: str = "/bin/sh", login: bool = True, **options: Unpack[ExecOptions]
    ) -> Result:
        """Runs `/bin/sh -lc command`.

        The text may be as long as a script. A PATH in `env` is kept even if the login profile sets another.
        """
        return await self._commands.shell(command, options, shell, login)

    async def script(
        self,
        script: Data,
        args: Sequence[str] = (),
        *,
        shell: str = "/bin/sh",
        login: bool = False,
        **options: Unpack[ExecOptions],
    ) -> Result:
        """Runs a script of up to 16 MiB verbatim, from a private file, so that stdin stays free."""
        check_keywords(options, ExecOptions, "args", "shell", "login")
        options["shell_text"] = login
        request = exec_request([shell, "-l"] if login else [shell], options, script, args)
        return await self._commands.run(request, options)

    @awaitable_context
    async def spawn(self, argv: Sequence[Name], *, stdin: bool | Data = True, **options: Unpack[SpawnOptions]) -> Child:
        """Returns as soon as the program has started.

        `stdin=True` keeps the input open for `child.stdin`. False gives none, and text or bytes are all of it.
        """
        return await self._commands.spawn(argv, stdin, options)

    @awaitable_context
    async def spawn_shell(
        self,
        command: str,
        *,
        shell: str = "/bin/sh",
        login: bool = True,
        stdin: bool | Data = True,
        **options: Unpack[SpawnOptions],
    ) -> Child:
        """Starts a command line as `shell` does, and returns as `spawn` does."""
        check_keywords(options, SpawnOptions, "shell", "login", "stdin")
        argv, line = shell_program(command, shell, login, options)
        return await self._commands.spawn(argv, stdin, options, line=line)

    @awaitable_context
    @names_nearest_keyword
    async def session(
        self,
        name: str | None = None,
        *,
        user: str | None = None,
        shell: str | None = None,
        cwd: Name | None = None,
        env: Mapping[str, str] | None = None,
        login: bool = True,
    ) -> Session:
        """Opens a session, or joins the one that has this name. One with no name is closed by `dispose`.

        The shell is bash if the guest has it, and otherwise /bin/sh, with which functions do not carry over.
        """
        info = await self._sessions.open(name, user=user, shell=shell, cwd=cwd, env=env, login=login)
        return Session(self._commands, self._sessions, info)

    async def sessions(self) -> list[SessionInfo]:
        """Every open session, oldest first."""
        return await self._sessions.list()

    async def close_session(self, name: str) -> None:
        """Forgets a session, if there is one. Its lines that are running go on."""
        await self._sessions.close(name)

    @awaitable_context
    async def attach(self, id: str, **options: Unpack[AttachOptions]) -> Child:
        """Joins an execution that exists, by id or by name, as its owner or as an observer."""
        remote = await self._spawner.join(id, options)
        return Child(remote, options.get("on_gap"), read_only=options.get("read_only", False))

    @awaitable_context
    async def terminal(
        self,
        argv: Sequence[Name] = (),
        *,
        cols: int = 80,
        rows: int = 24,
        term: str | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Terminal:
        """Starts a program with a terminal: by default the user's login shell, with TERM=xterm-256color."""
        check_keywords(options, SpawnOptions, "cols", "rows", "term")
        terminal = build(process_pb2.Terminal, cols=cols, rows=rows, term=term)
        remote = await self._spawner.start(spawn_request(argv, options, open_stdin=False, terminal=terminal), options)
        return Terminal(remote, options.get("on_gap"), read_only=False, from_history=False)

    @awaitable_context
    async def attach_terminal(self, id: str, **options: Unpack[AttachOptions]) -> Terminal:
        """Joins a terminal that exists.

        Without a `cursor`, the output of a running terminal begins with bytes that draw its present screen on a fresh
        terminal. The output of a finished one is whatever history is kept.
        """
        # The record is checked before joining, so that a wrong id does not take an execution from its owner.
        record = await Executions(self._channel, options.get("instance_id"), by_name=True).get(id)
        if not record.terminal:
            raise failure("INVALID_STATE", f"{id} has no terminal: use attach", execution_id=record.id)
        read_only, from_history = options.get("read_only", False), options.get("cursor") is None
        wants_screen = from_history and record.finished_at is None and self._channel.has("screen")
        remote = await (self._spawner.join_with_screen if wants_screen else self._spawner.join)(record.id, options)
        return Terminal(remote, options.get("on_gap"), read_only=read_only, from_history=from_history)

    @awaitable_context
    @names_nearest_keyword
    async def dial(self, port: Port) -> Tunnel:
        """Connects to a TCP port on the guest's loopback, a Unix socket's path, or (one of its addresses, a port)."""
        return await dial(self._channel, port)

    @awaitable_context
    @names_nearest_keyword
    async def forward(
        self,
        port: Port,
        *,
        local_port: int = 0,
        local_host: str = "127.0.0.1",
        on_error: Callable[[VMError], object] | None = None,
    ) -> Forward:
        """Listens on the host, by default on any free port, and carries each connection to `port` in the guest.

        `on_error` is told of each connection that could not be made, or broke. The listener goes on.
        """
        if self._teardown.closing:
            raise VMError("ABORTED", f"the connection to {self.target} was closed by this client")
        return await forward(self._channel, port, (local_host, local_port), on_error)

    @awaitable_context
    @names_nearest_keyword
    async def reverse(
        self,
        guest_port: ReversePort,
        host_port: ReversePort,
        *,
        host: str | None = None,
        user: str | None = None,
        on_error: Callable[[VMError], object] | None = None,
    ) -> Reverse:
        """Listens on the guest's loopback, and carries each connection to `host_port`.

        The guest can reach no other address on the host through it.

        Either port may be the path of a Unix socket, and a `guest_port` of 0 takes a free one. `host` defaults to
        127.0.0.1. Only `user` may connect to a socket in the guest. `on_error` is told of each connection that failed,
        and if the listener is lost.
        """
        return await reverse(self._channel, guest_port, host_port, host, user, on_error)

    @names_nearest_keyword
    async def wait_for_port(self, port: Port, timeout: float = 30) -> None:
        """Returns once something in the guest listens there, or raises TIMED_OUT."""
        await wait_for_port(self._channel, port, timeout)

    async def stats(self) -> Stats:
        request = system_pb2.StatsRequest()
        return to_stats(await self._channel.call(Rpc.stats, request))

    @names_nearest_keyword
    async def set_defaults(
        self,
        *,
        env: Mapping[str, str | None] | None = None,
        user: str | None = None,
        workspace: str | None = None,
        expires: datetime | float | None = None,
    ) -> Defaults:
        """Changes what new executions start with. What is not given stays as it is.

        None in `env` removes a variable. An empty `user` or `workspace` returns to the agent's own. At `expires`, a
        time or seconds from now, everything is stopped and nothing more starts; `math.inf` is never.
        """
        request = defaults_request(env, user, workspace, expires)
        answer = await self._channel.call(Rpc.set_defaults, request)
        self._channel.info = dataclasses.replace(self.info, defaults=to_defaults(answer.defaults))
        return self.info.defaults

    @names_nearest_keyword
    async def restored(
        self,
        *,
        clock: datetime | None = None,
        token: str | None = None,
        env: Mapping[str, str | None] | None = None,
        user: str | None = None,
        workspace: str | None = None,
        expires: datetime | float | None = None,
    ) -> Info:
        """To be called by whoever restores or clones a snapshot.

        In one step it renews the instance id, gives the guest's kernel fresh entropy, and may set the guest's clock,
        the token (to which this client switches) and what `set_defaults` sets.
        """
        check_token(token)
        channel = self._channel
        request = system_pb2.RestoredRequest(
            clock=timestamp(clock) if clock else None, token=token, entropy=os.urandom(_ENTROPY_BYTES)
        )
        if (defaults := defaults_request(env, user, workspace, expires)).ListFields():
            channel.need("defaults")
            request.defaults.CopyFrom(defaults)
        channel.next_token = token
        try:
            await channel.call(Rpc.restored, request)
            channel.calls.token = token or channel.calls.token
        finally:
            channel.next_token = None
        return await channel.refresh_info()

    async def shutdown(self) -> None:
        """Stops every execution and powers the guest off."""
        await self._channel.call(Rpc.shutdown, system_pb2.ShutdownRequest())

    async def close(self) -> None:
        """Disconnects, and stops no program. Calls that are still waiting fail with ABORTED.

        It first sends the rest of any `stdin` that a detached execution was given, and raises if that is not read. On a
        VM from `launch`, it does what `dispose` does.
        """
        await self._leave()

    async def dispose(self) -> None:
        """Stops what this object started, unless it is detached, frees what the guest keeps for it, and disconnects.

        On a VM from `launch`, it then ends the guest, and waits for that.
        """
        self._disposing = self._disposing or background(self._dispose())
        await await_shielded(self._disposing)

    async def __aenter__(self) -> VM:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.dispose()

    def __repr__(self) -> str:
        return f"<VM {self.target}>"

    # A VM from `launch` overrides these two, since it must also end its guest.

    async def _leave(self) -> None:
        await self._teardown.close()

    async def _dispose(self) -> None:
        await self._teardown.dispose()
