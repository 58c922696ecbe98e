import asyncio
import math
import os
from collections.abc import Callable, Sequence

from .._connect import check_settings, open_channel
from .._errors import LinkError, VMError, failure, invalid
from .._keywords import names_nearest_keyword
from .._options import Name
from .._requests import seconds
from .._tasks import awaitable_context, background, cleaning_up, finishes
from .._transport.target import parse_target
from .._vm import VM
from .._wire.channel import Channel
from .launcher import Launcher

Command = str | Sequence[Name]
"""A line for /bin/sh, or a program and its arguments."""

# The guest is about to be stopped, so it gets only this long to answer.
_SHUTDOWN_SECONDS = 5
_NOT_FOUND_STATUS = 127
_SHOWN_JUNK_CHARACTERS = 200


@awaitable_context
@names_nearest_keyword
async def launch(
    launcher: Command | None = None,
    *,
    image: Name | None = None,
    token: str | None = None,
    ca: str | bytes | None = None,
    wait: float = 900,
    stop_grace: float = 30,
    reconnect: float = 120,
    silence: float = 45,
    on_connection: Callable[[VMError | None], object] | None = None,
) -> VM:
    """Runs a launcher, and connects to the target that it prints. The guest stops with the VM, or with this process.

    `launcher` is a program with its arguments, or a line for /bin/sh. The default is `guestwire vm start`, which boots
    `image` if one is given. `wait` is how many seconds the launcher and the boot may take together. `stop_grace` is how
    many seconds the launcher may take to clean up after SIGINT. The other options are those of `connect`.
    """
    argv = launcher_argv(launcher, image)
    check_settings(token, reconnect, silence)
    if seconds("wait", wait) == 0:
        raise invalid("wait", "must be more than 0; math.inf turns the limit off")
    if os.name != "posix":
        raise VMError("UNSUPPORTED", "a launcher needs Linux or macOS: start the guest yourself, and use connect")
    env = {**os.environ, "GUESTWIRE_TOKEN": token} if token else dict(os.environ)
    process = Launcher(argv, env, seconds("stop_grace", stop_grace))

    async def reach() -> Channel:
        target = _checked_target(await asyncio.shield(process.first_line), process)
        return await open_channel(target, token, ca, math.inf, reconnect, silence, on_connection)

    reaching = background(reach())
    try:
        events: list[asyncio.Future[Channel] | asyncio.Future[None]] = [reaching, process.ended]
        await asyncio.wait(events, timeout=None if wait == math.inf else wait, return_when=asyncio.FIRST_COMPLETED)
        if reaching.done():
            return _LaunchedVM(reaching.result(), process)
        raise _early_end(process, launcher is None) if process.ended.done() else _timeout_error(process, wait)
    except BaseException:
        process.interrupt()
        with cleaning_up():
            await _give_up(reaching)
        await process.stop()
        raise


def launcher_argv(launcher: Command | None, image: Name | None) -> list[str]:
    if launcher is None:
        flags = [] if image is None else [f"--image={_word('image', image)}"]
        if flags == ["--image="]:
            raise invalid("image", "is empty: give the path of a container image or of a root folder")
        return ["guestwire", "vm", "start", *flags]
    if image is not None:
        raise invalid("image", "is for the default launcher: name it in your launcher's own arguments")
    if isinstance(launcher, str):
        argv = ["/bin/sh", "-c", _word("launcher", launcher)] if launcher.strip() else []
    elif isinstance(launcher, Sequence) and not isinstance(launcher, bytes):
        argv = [_word("launcher", each) for each in launcher]
    else:
        raise invalid("launcher", f"is {launcher!r}: give a list of a program and its arguments, or a shell line")
    if not argv or not argv[0]:
        raise invalid("launcher", "is empty: give a command that prints a target, or None for guestwire vm start")
    return argv


class _LaunchedVM(VM):
    """A VM that owns its guest. `close` also stops the guest, since nothing else could."""

    def __init__(self, channel: Channel, launcher: Launcher) -> None:
        super().__init__(channel)
        self._launcher = launcher
        launcher.ended.add_done_callback(self._fail_calls)

    async def _leave(self) -> None:
        await self.dispose()

    async def _dispose(self) -> None:
        self._launcher.ended.remove_done_callback(self._fail_calls)
        try:
            await finishes(background(super()._dispose()), _SHUTDOWN_SECONDS)
            self._teardown.begin_closing(0)
            await self._channel.close(VMError("ABORTED", f"{self.target} was disposed"), 0)
        finally:
            killed = await self._launcher.stop()
        if killed:
            raise killed

    def _fail_calls(self, _: object) -> None:
        """Fails every call once the launcher has ended.

        Otherwise they would keep reconnecting to a guest that is gone.
        """
        reason = LinkError(self._launcher.with_output(self._launcher.ending()), permanent=True)
        background(self._channel.close(reason, 0))


def _word(field: str, value: Name) -> str:
    if not isinstance(value, str | bytes | os.PathLike):
        raise invalid(field, f"holds {value!r}: give text or a path")
    if "\0" in (word := os.fsdecode(value)):
        raise invalid(field, "holds a NUL")
    return word


def _checked_target(line: str, process: Launcher) -> str:
    try:
        parse_target(line)
    except VMError as error:
        why = error.message.replace(repr(line), repr(line[:_SHOWN_JUNK_CHARACTERS]))
        problem = f"the launcher must print a target first, and anything else on stderr; it printed a {why}"
        raise failure("INVALID_ARGUMENT", process.with_output(problem), field="launcher") from None
    return line


def _early_end(process: Launcher, is_default: bool) -> VMError:
    when = "before its guest answered" if process.first_line.done() else "before it printed a target"
    problem = f"{process.ending()} {when}"
    if process.status == 0:
        problem += ": it must run until it is interrupted"
    elif process.status == _NOT_FOUND_STATUS and is_default:
        problem += ": put the guestwire command, which comes with the npm package, on PATH"
    return VMError("UNAVAILABLE", process.with_output(problem))


def _timeout_error(process: Launcher, wait: float) -> VMError:
    problem = "the launcher did not print a line with a target"
    if process.first_line.done():
        problem = f"the launcher printed {process.first_line.result()!r}, but no agent answered there"
    return VMError("TIMED_OUT", process.with_output(f"{problem} within {wait:g} s: raise wait if it needs longer"))


async def _give_up(reaching: asyncio.Task[Channel]) -> None:
    reaching.cancel()
    await asyncio.wait([reaching])
    if not reaching.cancelled() and not reaching.exception():
        await reaching.result().close(VMError("ABORTED", "the launch was given up"), 0)
