"""Opens the connection behind a `VM`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from connectrpc.client import ConnectClient

from ._errors import VMError, invalid
from ._keywords import names_nearest_keyword
from ._requests import seconds
from ._tasks import await_shielded, awaitable_context, background
from ._transport.link import Link
from ._transport.target import parse_target
from ._vm import VM
from ._wire.calls import Calls, check_token
from ._wire.channel import Channel
from ._wire.stub import make_stub

C = TypeVar("C", bound=ConnectClient)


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
        await await_shielded(background(link.close(VMError("ABORTED", "the connect was given up"))))
        raise
    return channel


def stub(vm: VM, kind: type[C]) -> C:
    """A generated client of `guestwire.v1` on the VM's connection. It repeats and resumes nothing."""
    return make_stub(vm._channel.calls, kind)
