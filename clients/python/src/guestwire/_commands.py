from __future__ import annotations

from collections.abc import Sequence

from ._errors import invalid
from ._exec import run_to_end
from ._handles import Child
from ._keywords import check_keywords
from ._live_exec import run_live
from ._options import Data, ExecOptions, Name, SpawnOptions, StartOptions
from ._records import Result
from ._requests import exec_request, spawn_request, to_bytes
from ._spawn import Spawner
from ._starts import Starts
from ._wire.channel import Channel
from .v1 import process_pb2


class Commands:
    """Chooses how a command is carried out. A `VM` and its sessions start their commands through this class."""

    def __init__(self, channel: Channel, starts: Starts, spawner: Spawner) -> None:
        self._channel = channel
        self._starts = starts
        self._spawner = spawner

    async def shell(self, command: str, options: ExecOptions, shell: str = "/bin/sh", login: bool = True) -> Result:
        check_keywords(options, ExecOptions, "shell", "login")
        argv, line = shell_program(command, shell, login, options)
        return await self.run(exec_request(argv, options, line=line), options)

    async def run(self, request: process_pb2.ExecRequest, options: ExecOptions) -> Result:
        if options.get("on_stdout") is None and options.get("on_stderr") is None:
            return await run_to_end(self._channel, self._starts, request)
        return await run_live(self._channel, self._spawner, request, options)

    async def spawn(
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
        remote = await self._spawner.start(request, options)
        if data is not None:
            remote.give_input(data)
            if options.get("detached"):
                remote.finish_input_unattended()
        return Child(remote, options.get("on_gap"), read_only=False)


def shell_program(command: str, shell: str, login: bool, options: StartOptions) -> tuple[list[str], str | None]:
    """The `argv` that runs a command line, or in a session the line itself."""
    if options.get("session") is None:
        options["shell_text"] = True
        return [shell, "-lc" if login else "-c", command], None
    if shell != "/bin/sh" or not login:
        raise invalid("shell" if login else "login", "excludes session, which has its own: give it to `session`")
    return [], command
