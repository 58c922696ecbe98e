"""A client that lives long keeps nothing of the calls and connections that are over."""

import asyncio
import collections
import contextlib
import gc

import pytest
from sockets import relay, serving

import guestwire
from guestwire import aio

OUTPUT = ["head", "-c", "3000", "/dev/zero"]


async def run_exec(vm):
    assert len((await vm.exec(OUTPUT)).stdout) == 3000


async def run_stream(vm):
    async with vm.spawn(["cat"]) as child:
        assert len((await child.communicate(bytes(3000)))[0]) == 3000


async def fail_to_start(vm):
    for start in vm.exec, vm.spawn:
        with contextlib.suppress(guestwire.VMError):
            await start(["/no/such/program"])


async def cancel_calls(vm):
    async with vm.spawn(["cat"]) as child:
        observer = await vm.attach(child.id, read_only=True)
        for call in vm.executions.wait(child.id), observer.stdout.read():
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(call, 0.005)
        await observer.detach()


async def copy_file(vm):
    await vm.files.write("cut", bytes(1000))
    assert len(await vm.files.read("cut")) == 1000


def census():
    """Counts the live objects by type.

    It collects twice, because what pyqwest's native objects refer to becomes garbage only once they are freed.
    """
    gc.collect()
    gc.collect()
    return collections.Counter(type(each).__name__ for each in gc.get_objects())


@pytest.mark.parametrize(
    ("use", "cuts_wanted"),
    [
        (run_exec, 60),
        (run_stream, 60),
        (fail_to_start, 40),
        (cancel_calls, 20),
        (copy_file, 40),
        # The garbage collector cannot see into pyqwest's native objects. This long run is there to show a leak of
        # those.
        pytest.param(run_exec, 1000, marks=pytest.mark.full),
    ],
)
@pytest.mark.usefixtures("each_wire")
def test_cut_connections_leave_nothing(agent, use, cuts_wanted):
    cuts = []

    async def main(path):
        before = census()
        async with aio.connect(f"unix:{path}") as vm:
            while len(cuts) < cuts_wanted:
                await use(vm)
            grown = census() - before
        # A few objects of each kind may remain. They belong to the open connection, and to acknowledgements and
        # confirmations that are still being sent.
        kinds = (
            "Session",
            "Exchange",
            "Call",
            "Stream",
            "RemoteExecution",
            "EventStream",
            "PendingConfirmation",
            "Start",
            "LinkError",
            "ConnectError",
        )
        assert {kind: grown[kind] for kind in kinds if grown[kind] > 8} == {}

    with serving(lambda connection: relay(connection, agent.socket, 5500, lambda: cuts.append(1))) as path:
        asyncio.run(main(path))


@pytest.mark.usefixtures("each_wire")
def test_a_closed_client_is_freed(agent):
    async def main():
        for _ in range(10):
            async with aio.connect(agent.target) as vm:
                await vm.spawn(["cat"])
            with contextlib.suppress(guestwire.VMError):
                await vm.stats()
            with contextlib.suppress(guestwire.VMError):
                await aio.connect(f"{agent.target}.none", wait=0)

    before = census()
    asyncio.run(main())
    grown = census() - before
    assert (grown["Link"], grown["Session"]) == (0, 0)
