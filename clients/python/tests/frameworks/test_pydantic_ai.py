import asyncio
import gc
import os

import pytest
from agent_process import Agent as AgentProcess
from agent_process import is_running, until, written
from pages import run_examples
from pydantic_ai import Agent, RunContext, UserError
from pydantic_ai.models.test import TestModel as ModelThatCallsEveryTool
from pydantic_ai.workspaces import (
    Workspace,
    WorkspaceError,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from guestwire.pydantic_ai import GuestwireWorkspace

pytestmark = pytest.mark.anyio


@pytest.fixture
async def workspace(agent):
    async with GuestwireWorkspace(target=agent.target, env={"A": "1", "B": "1"}, max_output_bytes=1000) as capability:
        yield Workspace(capability.backend())


def counting_agent(capability):
    """Returns an agent with one tool, which counts how many times it has run in the workspace."""
    agent = Agent(ModelThatCallsEveryTool(), capabilities=[capability])

    @agent.tool
    async def count(ctx: RunContext) -> int:
        return int((await ctx.workspace.run("echo >>runs; wc -l <runs", shell=True)).stdout)

    return agent


def test_the_manuals_examples_work(guests, capsys):
    run_examples("pydantic-ai.md", launcher=guests.launcher)
    assert capsys.readouterr().out == '{"kernel":"Linux\\n"}\nLinux\n\n'
    assert guests.alive() == 0


@pytest.mark.full
def test_the_manuals_way_to_answer_once_ends_the_guest_of_a_run_that_raises(guests):
    names = run_examples("pydantic-ai.md", launcher=guests.launcher)

    @names["agent"].tool
    async def fail(ctx: RunContext) -> None:
        await ctx.workspace.run(["true"])
        raise ZeroDivisionError

    with GuestwireWorkspace(launcher=guests.launcher, max_guests=1) as capability:
        for _ in range(2):
            with pytest.raises(ZeroDivisionError):
                asyncio.run(names["answer_once"](capability, "Which kernel is this?"))
            assert guests.alive() == 0


def test_a_conversation_keeps_its_guest_across_event_loops_and_a_new_one_gets_another(guests):
    with GuestwireWorkspace(launcher=guests.launcher, max_guests=2) as capability:
        agent = counting_agent(capability)
        first = asyncio.run(agent.run("count"))
        again = asyncio.run(agent.run("count", workspace=first.response.workspace_ref))
        other = asyncio.run(agent.run("count"))
        assert [run.output for run in (first, again, other)] == ['{"count":1}', '{"count":2}', '{"count":1}']
        with pytest.raises(WorkspaceError, match="raise max_guests"):
            asyncio.run(capability.backend().working_dir())

        asyncio.run(capability.destroy(first.response.workspace_ref))
        assert guests.alive() == 1
        with pytest.raises(WorkspaceUnavailableError):
            asyncio.run(capability.backend(first.response.workspace_ref).working_dir())
    assert guests.alive() == 0


async def test_a_ref_from_history_cannot_name_a_target(agent):
    async with GuestwireWorkspace(launcher="exit 1") as capability:
        with pytest.raises(UserError, match="recognized"):
            await counting_agent(capability).run("count", workspace=WorkspaceRef(provider="guestwire", id=agent.target))


async def test_a_launch_that_fails_says_why_and_keeps_no_place():
    async with GuestwireWorkspace(launcher="echo no room >&2; exit 3", max_guests=1) as capability:
        for _ in range(2):
            with pytest.raises(WorkspaceUnavailableError, match="no room"):
                await capability.backend().working_dir()


async def test_a_launch_whose_caller_is_cancelled_keeps_its_ref(guests):
    async with GuestwireWorkspace(launcher=guests.launcher) as capability:
        backend = capability.backend()
        first_use = asyncio.ensure_future(backend.working_dir())
        await asyncio.to_thread(until, guests.alive)
        first_use.cancel()
        await asyncio.wait([first_use])
        await capability.destroy(await asyncio.to_thread(until, lambda: backend.ref))
        assert guests.alive() == 0


def test_a_capability_that_is_dropped_ends_its_guests(guests):
    asyncio.run(GuestwireWorkspace(launcher=guests.launcher).backend().working_dir())
    until(lambda: gc.collect() >= 0 and guests.alive() == 0)


@pytest.mark.full
async def test_a_targets_guest_is_never_ended_and_one_that_replaces_it_is_another_workspace():
    with AgentProcess() as process:
        async with GuestwireWorkspace(target=process.target) as capability:
            backend = capability.backend()
            await backend.working_dir()
            await capability.destroy(backend.ref)
        async with GuestwireWorkspace(target=process.target) as capability:
            attached = capability.backend(backend.ref)
            assert (await attached.run(["true"])).exit_code == 0

            process.end()
            process.start()
            assert (await capability.backend().run(["true"])).exit_code == 0
            with pytest.raises(WorkspaceUnavailableError, match="is not the one"):
                await attached.run(["touch", "ran"])
            assert not (process.workspace / "ran").exists()


async def test_endings(workspace):
    assert (await workspace.run("echo $A$B", shell=True, env={"B": "2"})).stdout == "12\n"
    assert (await workspace.run("kill -9 $$", shell=True)).exit_code == 137
    assert (await workspace.run(["/etc/passwd"])).exit_code == 126
    missing = await workspace.run(["no-such-program"])
    assert (missing.exit_code, "no-such-program" in missing.stderr) == (127, True)
    with pytest.raises(WorkspaceOutputLimitError) as overflow:
        await workspace.run(["yes"])
    assert (overflow.value.limit, overflow.value.stdout[:4]) == (1000, "y\ny\n")
    with pytest.raises(WorkspaceTimeoutError):
        await workspace.run(["sleep", "600"], timeout=0.05)
    with pytest.raises(ValueError, match="NUL"):
        await workspace.run(["echo", "a\0b"])


@pytest.mark.full
async def test_a_timeout_keeps_the_output_so_far(workspace):
    with pytest.raises(WorkspaceTimeoutError) as late:
        await workspace.run("echo out; echo err >&2; sleep 600", shell=True, timeout=5)
    assert (late.value.stdout, late.value.stderr) == ("out\n", "err\n")


async def test_a_cancelled_command_has_ended_when_the_cancellation_goes_on(workspace, tmp_path):
    running = asyncio.ensure_future(workspace.run("sleep 600 & echo $! >pid; wait", shell=True, cwd=str(tmp_path)))
    pid = await asyncio.to_thread(written, tmp_path / "pid")
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not is_running(pid)


async def test_realpath_agrees_with_pythons(workspace, tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "file").touch()
    for name, target in {"down": "a/b", "far": tmp_path / "a/gone", "chain": "far", "root": "/"}.items():
        (tmp_path / name).symlink_to(target)
    for path in ["down/../x", "chain/x/../y", "x/../down//./y", "file/x", "root/../no-such", "down"]:
        assert await workspace.backend.realpath(f"{tmp_path}/{path}") == os.path.realpath(f"{tmp_path}/{path}")


async def test_a_copy_keeps_modes_and_one_that_fails_leaves_nothing(workspace, tmp_path):
    await workspace.write_bytes(f"{tmp_path}/-tool", b"\xff")
    (tmp_path / "-tool").chmod(0o750)
    await workspace.copy(f"{tmp_path}/-tool", f"{tmp_path}/bin/tool")
    assert (tmp_path / "bin/tool").stat().st_mode & 0o777 == 0o750
    with pytest.raises(FileNotFoundError):
        await workspace.backend.copy(f"{tmp_path}/gone", f"{tmp_path}/bin/other")
    with pytest.raises(IsADirectoryError):
        await workspace.backend.copy(f"{tmp_path}/-tool", f"{tmp_path}/bin")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["-tool", "bin", "tool"]
