"""Tests the Inspect adapter against an agent on this machine. Only the manual's example boots a guest."""

import os
import re
import signal
import subprocess
import sys
from importlib.metadata import entry_points

import anyio
import pytest
from agent_process import CLI, ROOT, is_running, written
from inspect_ai.util import (
    OutputLimitExceededError,
    SandboxEnvironmentSpec,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
)
from inspect_ai.util._sandbox.limits import override_max_exec_output_size
from inspect_ai.util._sandbox.registry import registry_find_sandboxenv
from launchers import NOT_ROOT, agent_launcher, path_with

from guestwire import aio
from guestwire.inspect import GuestwireConfig, GuestwireSandbox

pytestmark = pytest.mark.anyio

NO_NETWORK = """
import socket, sys
def refuse_network(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and arguments[0].family != socket.AF_UNIX):
        raise OSError("these tests use no network")
sys.addaudithook(refuse_network)
"""


@pytest.fixture
async def sandbox(agent):
    environments = await GuestwireSandbox.sample_init("task", agent.target, {})
    yield environments["default"]
    await GuestwireSandbox.sample_cleanup("task", agent.target, environments, False)


def start_evaluation(program, folder, **env):
    """Runs `program` in a new Python process. Inspect keeps its logs and its other files in `folder`."""
    env = {**os.environ, "XDG_DATA_HOME": str(folder), "INSPECT_DISPLAY": "none", **env}
    (folder / "evaluation.py").write_text(NO_NETWORK + program)
    return subprocess.Popen([sys.executable, "evaluation.py"], cwd=folder, env=env, stdout=subprocess.PIPE, text=True)


def manual_example(index):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs/inspect.md").read_text(), re.DOTALL)[index]


def test_the_entry_point_leads_to_the_provider():
    assert entry_points(group="inspect_ai")["guestwire"].load().GuestwireSandbox is registry_find_sandboxenv(
        "guestwire"
    )


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_the_manuals_evaluation_passes_in_a_real_guest(tmp_path):
    with start_evaluation(manual_example(0), tmp_path, PATH=path_with(tmp_path, "guestwire", CLI)) as evaluation:
        assert evaluation.communicate()[0] == "success 1.0\n"


TWO_SAMPLES = """
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def run():
    async def solve(state, generate):
        print((await sandbox().exec(["sh", "-c", state.input_text])).stdout, end="", flush=True)
        return state
    return solve

samples = [Sample(input={line!r}, files={{name: "content"}}) for name in "ab"]
print(eval(Task(samples, solver=run(), sandbox="guestwire"), model="mockllm/model")[0].status)
"""


@pytest.mark.full
def test_each_sample_gets_a_fresh_guest_which_ends_with_it(tmp_path):
    path = path_with(tmp_path, "guestwire", agent_launcher(tmp_path))
    with start_evaluation(TWO_SAMPLES.format(line="echo * $PWD"), tmp_path, PATH=path) as evaluation:
        *seen, status = evaluation.communicate()[0].splitlines()
    files, folders = zip(*map(str.split, seen), strict=True)
    assert (status, sorted(files), len(set(folders))) == ("success", ["a", "b"], 2)
    assert list(tmp_path.glob("guest-*")) == []


@pytest.mark.full
def test_ctrl_c_leaves_no_guest(tmp_path):
    path = path_with(tmp_path, "guestwire", agent_launcher(tmp_path))
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    program += TWO_SAMPLES.format(line=f"echo $$ >{tmp_path}/pid; sleep 3000")
    with start_evaluation(program, tmp_path, PATH=path) as evaluation:
        pid = written(tmp_path / "pid")
        evaluation.send_signal(signal.SIGINT)
        evaluation.communicate()
    assert (list(tmp_path.glob("guest-*")), is_running(pid)) == ([], False)


def test_the_manuals_configuration_survives_a_log_which_holds_no_token():
    names = {}
    exec(manual_example(1), names)
    assert SandboxEnvironmentSpec.model_validate_json(names["spec"].model_dump_json()) == names["spec"]
    spec = SandboxEnvironmentSpec("guestwire", GuestwireConfig(target="unix:/s", token="secret"))
    assert "secret" not in spec.model_dump_json() + repr(spec)


async def test_a_wrong_configuration_fails_the_task(fails):
    with fails("INVALID_ARGUMENT", "target and image are both given"):
        await GuestwireSandbox.task_init("task", GuestwireConfig(target="unix:/s", image="app.tar"))
    with fails("INVALID_ARGUMENT", "names no image that exists, and is no target"):
        await GuestwireSandbox.task_init("task", "missing.tar")


async def test_samples_on_one_target_have_a_folder_each_and_leave_nothing(agent, sandbox):
    other = await GuestwireSandbox.sample_init("task", agent.target, {})
    await other["default"].write_file("sub/file", "é\r\n")
    assert await other["default"].read_file("sub/file") == "é\r\n"
    with pytest.raises(FileNotFoundError):
        await sandbox.read_file("sub/file")
    result = await other["default"].exec(["sh", "-c", "sleep 300 >/dev/null 2>&1 & echo $! $PWD"], cwd="sub")
    server, folder = result.stdout.split()
    assert (is_running(server), os.listdir(folder)) == (True, ["file"])
    with anyio.CancelScope() as scope:
        scope.cancel()
        await GuestwireSandbox.sample_cleanup("task", agent.target, other, True)
    assert (is_running(server), os.path.exists(os.path.dirname(folder))) == (False, False)


async def test_a_sample_that_is_still_writing_leaves_no_folder(agent):
    environments = await GuestwireSandbox.sample_init("task", agent.target, {})
    writer = '(trap "mkdir -p $PWD/last; exit" TERM; : >ready; sleep 300 & wait) >/dev/null 2>&1 &'
    writer += " until test -e ready; do sleep 0.01; done; pwd"
    folder = (await environments["default"].exec(["sh", "-c", writer])).stdout.strip()
    await GuestwireSandbox.sample_cleanup("task", agent.target, environments, False)
    assert not os.path.exists(folder)


@pytest.mark.full
async def test_a_samples_read_only_folders_are_removed_by_an_agent_that_is_not_root(tmp_path):
    (tmp_path / "outside").mkdir(0o500)
    async with aio.launch([*NOT_ROOT, *agent_launcher(tmp_path)]) as vm:
        environments = await GuestwireSandbox.sample_init("task", vm.target, {})
        line = f"mkdir -p a/b; ln -s {tmp_path}/outside a/b/link; chmod 0 a/b; chmod 500 a ."
        assert (await environments["default"].exec(["sh", "-ec", line])).success
        await GuestwireSandbox.sample_cleanup("task", vm.target, environments, False)
        assert await vm.files.list(".") == []
    assert (tmp_path / "outside").stat().st_mode & 0o777 == 0o500


async def test_endings_are_those_of_a_shell(sandbox):
    result = await sandbox.exec(["sh", "-c", "cat; echo $A >&2; kill $$"], input=b"\xff", env={"A": "b"})
    assert (result.success, result.returncode, result.stdout, result.stderr) == (False, 143, "\ufffd", "b\n")
    assert (await sandbox.exec(["nonexistent"])).returncode == 127
    if os.getuid() == 0:
        assert (await sandbox.exec(["true"], user="nonexistent")).returncode == 126
    else:
        with pytest.raises(SandboxUserUnsupportedError):
            await sandbox.exec(["true"], user="nonexistent")
    assert (await sandbox.exec(["echo", "x" * 200_000])).returncode == 126
    with pytest.raises(PermissionError):
        await sandbox.exec(["/etc/passwd"])
    with pytest.raises(ValueError, match="embedded null byte"):
        await sandbox.exec(["echo", "\0"])


async def test_a_timeout_too_much_output_and_a_cancellation_each_stop_the_tree(sandbox, tmp_path):
    with pytest.raises(SandboxTimeoutError) as late:
        await sandbox.exec(["sleep", "300"], timeout=0.05)
    assert late.value.reason == "command"

    with override_max_exec_output_size(100):
        assert (await sandbox.exec(["sh", "-c", "printf %100s; printf %100s >&2"])).success
        with pytest.raises(OutputLimitExceededError) as flood:
            await sandbox.exec(["sh", "-c", "sleep 300 & echo $! >&2; yes >&2"])
    assert (len(flood.value.truncated_output), is_running(flood.value.truncated_output.split()[0])) == (100, False)

    async with anyio.create_task_group() as group:
        group.start_soon(sandbox.exec, ["sh", "-c", f"sleep 300 & echo $! >{tmp_path}/pid; wait"])
        pid = await anyio.to_thread.run_sync(written, tmp_path / "pid")
        group.cancel_scope.cancel()
    assert not is_running(pid)


async def test_a_guest_that_has_ended_is_unavailable(agent, tmp_path):
    os.mkfifo(tmp_path / "end")
    config = GuestwireConfig(launcher=f"echo {agent.target}; cat {tmp_path}/end >&2")
    environments = await GuestwireSandbox.sample_init("task", config, {})
    with pytest.raises(SandboxUnavailableError, match="no more memory"):
        await environments["default"].exec(["sh", "-c", f"echo no more memory >{tmp_path}/end; sleep 300"])
    with pytest.raises(SandboxUnavailableError):
        await environments["default"].read_file("file")
    await GuestwireSandbox.sample_cleanup("task", config, environments, False)


@pytest.mark.full
async def test_an_agent_that_is_not_root_supports_no_other_user(tmp_path):
    config = GuestwireConfig(launcher=[*NOT_ROOT, *agent_launcher(tmp_path)])
    environments = await GuestwireSandbox.sample_init("task", config, {})
    with pytest.raises(SandboxUserUnsupportedError):
        await environments["default"].exec(["true"], user="root")
    with pytest.raises(SandboxUserUnsupportedError):
        await environments["default"].read_file("file", user="root")
    await GuestwireSandbox.sample_cleanup("task", config, environments, False)
