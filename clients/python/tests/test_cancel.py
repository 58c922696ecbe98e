import asyncio
import functools
import signal
import subprocess
import sys

import anyio
import pytest
from agent_process import AGENT, is_running, until, written

from guestwire import aio

# This program and its child ignore SIGTERM. So the test finds them alive if the client returns before the stop has
# finished.
TREE = ["sh", "-c", "trap '' TERM; sleep 600 & echo $! > pid; wait"]
PROGRAMS = {
    "blocking exec": "guestwire.connect(target).exec(tree, **options)",
    "blocking spawn": "with guestwire.connect(target) as vm: vm.spawn(tree, **options).stdout.read()",
    "asyncio exec": "async def main(): await (await aio.connect(target)).exec(tree, **options)\nasyncio.run(main())",
    "asyncio spawn": """async def main():
    async with aio.connect(target) as vm: await (await vm.spawn(tree, **options)).wait()
asyncio.run(main())""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_ctrl_c_stops_the_tree(agent, tmp_path, name):
    program = f"""
import asyncio, guestwire, signal
from guestwire import aio
signal.signal(signal.SIGINT, signal.default_int_handler)
target, tree, options = {agent.target!r}, {TREE!r}, dict(cwd={str(tmp_path)!r}, kill_grace=0.3)
{PROGRAMS[name]}"""
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True) as caller:
        pid = written(tmp_path / "pid")
        caller.send_signal(signal.SIGINT)
        stderr = caller.communicate()[1]
    assert (stderr.splitlines()[-1], is_running(pid)) == ("KeyboardInterrupt", False)


async def in_exec(vm, **options):
    await vm.exec(TREE, **options)


async def in_a_childs_block(vm, **options):
    async with vm.spawn(TREE, **options) as child:
        await child.wait()


async def in_a_clients_block(vm, **options):
    async with aio.connect(vm.target) as own:
        await (await own.spawn(TREE, **options)).wait()


async def before_closing_a_private_agent(_, **options):
    own = await aio.connect(f"command:exec node -- '{AGENT}' --listen stdio: --workspace '{options['cwd']}'")
    try:
        await (await own.spawn(TREE, **options)).wait()
    finally:
        await own.close()


@pytest.mark.parametrize("work", [in_exec, in_a_childs_block, in_a_clients_block, before_closing_a_private_agent])
def test_under_anyio_a_cancelled_scope_ends_once_the_tree_is_gone(agent, tmp_path, work):
    async def main():
        async with aio.connect(agent.target) as vm:
            async with anyio.create_task_group() as group:
                group.start_soon(functools.partial(work, vm, cwd=tmp_path, kill_grace=0.3))
                pid = await asyncio.to_thread(written, tmp_path / "pid")
                group.cancel_scope.cancel()
            assert not is_running(pid)

    anyio.run(main)


def test_a_second_cancellation_ends_the_wait_and_not_the_stop(agent, tmp_path):
    async def main():
        async with aio.connect(agent.target) as vm:
            task = asyncio.create_task(vm.exec(TREE, cwd=tmp_path, kill_grace=300, id="twice"))
            await asyncio.to_thread(written, tmp_path / "pid")
            task.cancel()
            while (await vm.executions.get("twice")).status != "cancelling":
                await asyncio.sleep(0.02)
            assert not task.done()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert (await vm.executions.cancel("twice", kill_grace=0)).status == "cancelled"

    asyncio.run(main())


@pytest.mark.parametrize("start", ["exec", "spawn"])
@pytest.mark.usefixtures("each_wire")
def test_a_start_cancelled_at_any_step_leaves_nothing(agent, start):
    async def main():
        async with aio.connect(agent.target) as vm:
            labels = {"cancelled": start}
            for steps in range(40):
                task = asyncio.create_task(getattr(vm, start)(["sleep", "600"], labels=labels))
                for _ in range(1 + steps):
                    await asyncio.sleep(0 if steps < 20 else 0.0002)
                task.cancel()
                (outcome,) = await asyncio.gather(task, return_exceptions=True)
                if not task.cancelled():
                    await outcome.cancel()
                assert await vm.executions.list(labels=labels, statuses=["starting", "running"]) == []

    asyncio.run(main())


def test_a_cancelled_read_loses_nothing(agent):
    async def main():
        async with aio.connect(agent.target) as vm, vm.spawn(["cat"]) as child:
            await child.stdin.write("half")
            for read in child.stdout.readline, child.stdout.read:
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(read(), 0.1)
            await child.stdin.write(" and half\n")
            assert await child.stdout.readline() == b"half and half\n"

    asyncio.run(main())


@pytest.mark.usefixtures("each_wire")
def test_a_burst_of_cancelled_calls_harms_no_other(agent):
    async def main():
        events = []
        async with aio.connect(agent.target, on_connection=events.append) as vm, vm.spawn(["cat"]) as child:
            for _ in range(6):
                waits = [asyncio.create_task(vm.executions.wait(child.id)) for _ in range(250)]
                await asyncio.create_task(vm.executions.get(child.id))
                for wait in waits:
                    wait.cancel()
                await asyncio.wait(waits)
            assert (await child.communicate("unharmed"), events) == ((b"unharmed", b""), [])

    asyncio.run(main())


def test_dispose_stops_survivors(vm):
    pid = int(vm.shell("sleep 600 >/dev/null 2>&1 & echo $!", login=False).stdout)
    assert is_running(pid)
    vm.dispose()
    assert until(lambda: not is_running(pid))
