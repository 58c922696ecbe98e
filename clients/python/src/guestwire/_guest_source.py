"""What the adapters for frameworks share, so that all of them take the same options and report the same exit codes."""

import dataclasses
from typing import TypedDict

from . import aio
from ._blocking import api
from ._errors import VMError, invalid
from ._launch.launched import Command, launcher_argv
from ._options import Name
from ._records import Result
from ._transport.target import parse_target

_SIGNAL_BASE = 128
_NOT_FOUND = 127
_NOT_EXECUTABLE = 126


class GuestOptions(TypedDict, total=False):
    """The fields of `GuestSource`, for a function that takes them as keywords."""

    target: str | None
    launcher: Command | None
    image: Name | None
    token: str | None


@dataclasses.dataclass(frozen=True)
class GuestSource:
    """Where an adapter gets its guests: a target, a launcher or an image. The default is `guestwire vm start`.

    Call `dispose` on the VM that `open` returns. That stops a launched guest. In a target's guest, it stops only the
    executions which that VM object started.
    """

    target: str | None = None
    launcher: Command | None = None
    image: Name | None = None
    token: str | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        given = [name for name in ("target", "launcher", "image") if getattr(self, name) is not None]
        if len(given) > 1:
            raise invalid(given[0], f"and {given[1]} are both given: give one")
        if self.target is None:
            launcher_argv(self.launcher, self.image)
        else:
            parse_target(self.target)

    @property
    def fresh(self) -> bool:
        """True if each `open` launches a new guest."""
        return self.target is None

    async def open(self) -> aio.VM:
        if self.target is None:
            return await aio.launch(self.launcher, image=self.image, token=self.token)
        return await aio.connect(self.target, token=self.token)

    def open_blocking(self) -> api.VM:
        if self.target is None:
            return api.launch(self.launcher, image=self.image, token=self.token)
        return api.connect(self.target, token=self.token)


def shell_exit_code(outcome: Result | VMError) -> int | None:
    """Returns what a shell's `$?` would be, or None for any error but a program that is missing or cannot be run."""
    if isinstance(outcome, VMError):
        if outcome.code != "START_FAILED" or outcome.detail.step != "program":
            return None
        return _NOT_FOUND if outcome.detail.errno == "ENOENT" else _NOT_EXECUTABLE
    if outcome.exit and outcome.exit.signal:
        return _SIGNAL_BASE + outcome.exit.signal
    return outcome.returncode
