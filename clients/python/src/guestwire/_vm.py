from __future__ import annotations

import asyncio
import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, TypeVar

from connectrpc.client import ConnectClient

from ._convert import to_defaults
from ._errors import VMError, failure, invalid
from ._exec import run_to_end
from ._executions import Executions
from ._files.files import Files
from ._handles import Child, Terminal
from ._keywords import check_keywords, names_nearest_keyword
from ._live_exec import run_live
from ._options import AttachOptions, Data, ExecOptions, Name, SpawnOptions, StartOptions
from ._ports import Forward, Port, Tunnel, dial, forward, wait_for_port
from ._records import Defaults, Info, Result
from ._requests import defaults_request, exec_request, seconds, spawn_request, timestamp, to_bytes
from ._reverse import Reverse, ReversePort, reverse
from ._sessions import Session, SessionInfo, Sessions
from ._spawn import Spawner
from ._starts import CALLS_AT_ONCE, Starts
from ._stats import Stats, to_stats
from ._tasks import awaitable_context, background, run_all, see_through
from ._transport.link import Link
from ._transport.target import parse_target
from ._wire.calls import Calls, Rpc, check_token
from ._wire.channel import Channel
from ._wire.codec import build
from ._wire.stub import make_stub
from .v1 import process_pb2, system_pb2

if TYPE_CHECKING:
    from typing_extensions import Unpack

C = TypeVar("C", bound=ConnectClient)

_ENTROPY_BYTES = 32
# How long `dispose` waits for the last output of what it stopped.
_LAST_OUTPUT_SECONDS = 2
# How long the last acknowledgements and confirmations may take. Only `dispose` promises to free what they free.
_CLOSE_LINGER_SECONDS = 2
_DISPOSE_LINGER_SECONDS = 10
# How long `close` bears with a detached program that reads none of its remaining input.
_INPUT_STALL_SECONDS = 30


@awaitable_context
@names_nearest_keyword
async def connect(
    target: str,
    *,
    token: str | None = None,
    ca: str | bytes | None = None,
    wait: float = 30,
    reconnect: float = 120,
    silence: float = 45,
    on_connection: Callable[[VMError | None], object] | None = None,
) -> VM:
    """Connects to the agent at `target`, and waits for one that is still booting.

    `ca` holds the PEM certificates to trust for `https:`, in place of the system's. The times are in seconds: how long
    to keep trying at first (0 tries once), how long calls wait for a lost connection to come back, and how much
    silence is a dead connection. `on_connection` gets the error when calls lose their connection, and None when it
    is back.
    """
    check_settings(token, reconnect, silence)
    return VM(await open_channel(target, token, ca, seconds("wait", wait), reconnect, silence, on_connection))


def check_settings(token: str | None, reconnect: float, silence: float) -> None:
    check_token(token)
    seconds("reconnect", reconnect)
    if seconds("silence", silence) == 0:
        raise invalid("silence", "must be more than 0; math.inf turns the limit off")


async def open_channel(
    target: str,
    token: str | None,
    ca: str | bytes | None,
    wait: float,
    reconnect: float,
    silence: float,
    on_connection: Callable[[VMError | None], object] | None,
) -> Channel:
    link = Link(parse_target(target), ca, silence)
    channel = Channel(target, Calls(link, token), reconnect, silence, on_connection)
    try:
        await channel.open(wait)
    except BaseException:
        await see_through(background(link.close(VMError("ABORTED", "the connect was given up"))))
        raise
    return channel


def stub(vm: VM, kind: type[C]) -> C:
    """A generated client of `guestwire.v1` on the VM's connection. It repeats and resumes nothing."""
    return make_stub(vm._channel.calls, kind)


class VM:
    """A guest. Leaving its `with` block calls `dispose`."""

    def __init__(self, channel: Channel) -> None:
        self.target = channel.target
        self.executions = Executions(channel, by_name=True)
        self.files = Files(channel)
        self._channel = channel
        self._sessions = Sessions(channel)
        self._starts = Starts(channel)
        self._spawner = Spawner(channel, self._starts)
        self._closing: asyncio.Task[None] | None = None
        self._disposing: asyncio.Task[None] | None = None

    @property
    def info(self) -> Info:
        """What the backend said when it was last asked: at the connect, after a redial, or by `refresh_info`."""
        return self._channel.info

    async def refresh_info(self) -> Info:
        return await self._channel.refresh_info()

    async def exec(self, argv: Sequence[Name], **options: Unpack[ExecOptions]) -> Result:
        """Runs a program to its end, with no shell. Any exit code or signal is a result, and a stop is an error.

        Cancelling the call, or Ctrl-C, stops the whole tree before the exception goes on.
        """
        return await self._run(exec_request(argv, options), options)

    async def shell(
        self, command: str, *, shell: str = "/bin/sh", login: bool = True, **options: Unpack[ExecOptions]
    ) -> Result:
        """Runs `/bin/sh -lc command`. The text may be as long as a script, and a PATH in `env` outlasts the profile."""
        check_keywords(options, ExecOptions, "shell", "login")
        argv, line = _shell_program(command, shell, login, options)
        return await self._run(exec_request(argv, options, line=line), options)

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
        return await self._run(request, options)

    @awaitable_context
    async def spawn(self, argv: Sequence[Name], *, stdin: bool | Data = True, **options: Unpack[SpawnOptions]) -> Child:
        """Returns as soon as the program has started.

        `stdin=True` keeps the input open for `child.stdin`. False gives none, and text or bytes are all of it.
        """
        return await self._spawn(argv, stdin, options)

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
        argv, line = _shell_program(command, shell, login, options)
        return await self._spawn(argv, stdin, options, line=line)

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
        return Session(self, self._sessions, info)

    async def sessions(self) -> list[SessionInfo]:
        """Every open session, oldest first."""
        return await self._sessions.list()

    async def close_session(self, name: str) -> None:
        """Forgets a session, if there is one. Its lines that are running go on."""
        await self._sessions.close(name)

    @awaitable_context
    async def attach(self, id: str, **options: Unpack[AttachOptions]) -> Child:
        """Joins an execution that exists, by id or by name, as its owner or as an observer."""
        follower = await self._spawner.join(id, options)
        return Child(follower, options.get("on_gap"), read_only=options.get("read_only", False))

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
        follower = await self._spawner.start(spawn_request(argv, options, open_stdin=False, terminal=terminal), options)
        return Terminal(follower, options.get("on_gap"), read_only=False, from_history=False)

    @awaitable_context
    async def attach_terminal(self, id: str, **options: Unpack[AttachOptions]) -> Terminal:
        """Joins a terminal that exists. Without a `cursor`, the output of a running one begins with bytes that draw its
        screen on a fresh terminal, and that of a finished one with what history there is.
        """
        # Asked first, so that a mistake does not take an execution from its owner.
        record = await Executions(self._channel, options.get("instance_id"), by_name=True).get(id)
        if not record.terminal:
            raise failure("INVALID_STATE", f"{id} has no terminal: use attach", execution_id=record.id)
        read_only, from_history = options.get("read_only", False), options.get("cursor") is None
        wants_screen = from_history and record.finished_at is None and self._channel.has("screen")
        follower = await (self._spawner.join_with_screen if wants_screen else self._spawner.join)(record.id, options)
        return Terminal(follower, options.get("on_gap"), read_only=read_only, from_history=from_history)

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
        if self._closing:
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
        """Listens on the guest's loopback, and carries each connection to `host_port`. The guest reaches nothing else.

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
        """Only disconnects. What is still waiting fails with ABORTED.

        It first sends the rest of any `stdin` that a detached execution was given, and raises if that is not read.
        On a VM from `launch`, it does what `dispose` does.
        """
        await self._leave()

    async def dispose(self) -> None:
        """Stops what this object started, unless it is detached, frees what the guest keeps for it, and disconnects.

        On a VM from `launch`, it then ends the guest, and waits for that.
        """
        self._disposing = self._disposing or background(self._dispose())
        await see_through(self._disposing)

    async def __aenter__(self) -> VM:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.dispose()

    def __repr__(self) -> str:
        return f"<VM {self.target}>"

    async def _run(self, request: process_pb2.ExecRequest, options: ExecOptions) -> Result:
        if options.get("on_stdout") is None and options.get("on_stderr") is None:
            return await run_to_end(self._channel, self._starts, request)
        return await run_live(self._channel, self._spawner, request, options)

    async def _spawn(
        self,
        argv: Sequence[Name],
        stdin: bool | Data,
        options: SpawnOptions,
        *,
        line: str | None = None,
        background: bool = False,
    ) -> Child:
        check_keywords(options, SpawnOptions, "stdin")
        data = None if isinstance(stdin, bool) else to_bytes("stdin", stdin)
        request = spawn_request(argv, options, open_stdin=stdin is not False, line=line, background=background)
        follower = await self._spawner.start(request, options)
        if data is not None:
            follower.give_input(data)
            if options.get("detached"):
                follower.finish_input_unattended()
        return Child(follower, options.get("on_gap"), read_only=False)

    async def _leave(self) -> None:
        await see_through(self._begin_closing(_CLOSE_LINGER_SECONDS))

    async def _dispose(self) -> None:
        registry = self._spawner.registry
        try:
            if not self._closing:
                ids = await self._starts.stop_all(failure("ABORTED", f"{self.target} was disposed", started="no"))
                if stopped := [background(each.drained()) for each in registry.followers if each.responsible]:
                    await asyncio.wait(stopped, timeout=_LAST_OUTPUT_SECONDS)
                await run_all([claim.give_up for claim in registry.claims], CALLS_AT_ONCE)
                for id in ids:
                    self._channel.confirmations.add(id)
                await self._sessions.close_unnamed()
        except VMError as error:
            # Without `resume`, executions end with their connection.
            if error.code != "UNAVAILABLE" or self._channel.has("resume"):
                raise
        finally:
            await self._begin_closing(_DISPOSE_LINGER_SECONDS)

    def _begin_closing(self, linger_seconds: float) -> asyncio.Task[None]:
        if not self._closing:
            reason = VMError("ABORTED", f"the connection to {self.target} was closed by this client")
            for follower in list(self._spawner.registry.followers):
                follower.close(reason)
            for resource in list(self._channel.resources):
                resource._disconnect()
            self._closing = background(self._close(reason, linger_seconds))
        return self._closing

    async def _close(self, reason: VMError, linger_seconds: float) -> None:
        deliveries = [each.deliver(_INPUT_STALL_SECONDS) for each in self._spawner.registry.inputs]
        try:
            for outcome in await asyncio.gather(*deliveries, return_exceptions=True):
                if outcome:
                    raise outcome
        finally:
            await self._channel.close(reason, linger_seconds)


def _shell_program(command: str, shell: str, login: bool, options: StartOptions) -> tuple[list[str], str | None]:
    """The `argv` that runs a command line, or in a session the line itself."""
    if options.get("session") is None:
        options["shell_text"] = True
        return [shell, "-lc" if login else "-c", command], None
    if shell != "/bin/sh" or not login:
        raise invalid("shell" if login else "login", "excludes session, which has its own: give it to `session`")
    return [], command
