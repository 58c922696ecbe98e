"""These run with the newest Deep Agents, and in the full tier also with the oldest that the extra allows."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from agent_process import is_running, written
from pages import run_examples

import guestwire
from guestwire.deepagents import GuestwireSandbox


@pytest.fixture(scope="module")
def sandbox(agent):
    with GuestwireSandbox(target=agent.target, env={"GREETING": "hello"}) as opened:
        yield opened


def test_the_manuals_examples_work(guests, capsys):
    names = run_examples("deepagents.md", launcher=guests.launcher)
    assert capsys.readouterr().out.startswith("42\n")
    assert names["report"].content == b"3\n"
    assert guests.alive() == 0


def test_threads_and_loops_share_one_guest_which_ends_at_the_close(guests):
    with GuestwireSandbox(launcher=guests.launcher) as sandbox:
        assert guests.alive() == 0
        with ThreadPoolExecutor() as threads:
            blocking = [threads.submit(sandbox.execute, "pwd") for _ in range(2)]
            looping = [threads.submit(asyncio.run, sandbox.aexecute("pwd")) for _ in range(2)]
        assert len({each.result().output for each in blocking + looping}) == guests.alive() == 1
    assert guests.alive() == 0
    with pytest.raises(guestwire.VMError, match="closed"):
        sandbox.execute("true")


def test_closing_stops_what_was_left_running_but_not_a_targets_guest(agent, vm):
    with GuestwireSandbox(target=agent.target) as sandbox:
        pid = sandbox.execute("sleep 600 >/dev/null 2>&1 & echo $!").output.strip()
        assert is_running(pid)
    assert not is_running(pid)
    assert vm.exec(["true"]).ok


def test_a_guest_without_python_is_refused(agent):
    sandbox = GuestwireSandbox(target=agent.target, env={"PATH": "/nowhere"})
    with sandbox, pytest.raises(guestwire.VMError, match="need python3 in the guest"):
        sandbox.ls("/")


def test_endings(sandbox):
    done = sandbox.execute(r"echo $GREETING; printf '\377' >&2; cat; echo; exit 3")
    assert (done.output, done.exit_code, done.truncated) == ("hello\n\ufffd\n", 3, False)
    assert sandbox.execute("kill -9 $$").exit_code == 137
    assert sandbox.execute("no-such-program").exit_code == 127
    assert sandbox.execute("sleep 0.05", timeout=0).exit_code == 0
    late = sandbox.execute("sleep 600", timeout=0.05)
    assert (late.exit_code, "timed out after 0.05 seconds" in late.output) == (124, True)
    with pytest.raises(ValueError, match="NUL"):
        sandbox.execute("echo \0")


@pytest.mark.full
def test_a_timeout_keeps_the_output_so_far(sandbox):
    assert sandbox.execute("echo begun; sleep 600", timeout=5).output.startswith("begun\n")


def test_too_much_output_keeps_its_head_its_tail_and_the_exit_code(sandbox):
    done = sandbox.execute("echo first; head -c 12000000 /dev/zero; echo last; exit 5")
    assert (done.exit_code, done.truncated, done.output[:6], done.output[-5:]) == (5, True, "first\n", "last\n")
    assert f"[{12_000_000 - done.output.count(chr(0))} bytes of output are left out]" in done.output


def test_a_page_that_grows_when_it_is_escaped_is_read_whole(sandbox, tmp_path):
    text = "\n".join(["ж" * 200] * 1200)
    assert sandbox.write(f"{tmp_path}/text", text).error is None
    assert sandbox.read(f"{tmp_path}/text").file_data["content"] == text


@pytest.mark.anyio
async def test_a_cancelled_command_has_ended_when_the_cancellation_goes_on(sandbox, tmp_path):
    running = asyncio.ensure_future(sandbox.aexecute(f"sleep 600 & echo $! >{tmp_path}/pid; wait"))
    pid = await asyncio.to_thread(written, tmp_path / "pid")
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not is_running(pid)


@pytest.mark.anyio
async def test_each_file_of_a_batch_succeeds_or_fails_by_itself(sandbox, tmp_path):
    paths = [f"{tmp_path}/new/a", "relative", str(tmp_path), f"{tmp_path}/new/a/b", "/a\0b", f"{tmp_path}/z"]
    errors = [None, "invalid_path", "is_directory", "invalid_path", "invalid_path", None]
    uploads = await sandbox.aupload_files([(path, b"\0\xff") for path in paths])
    assert [each.error for each in uploads] == errors
    downloads = await sandbox.adownload_files([*paths, f"{tmp_path}/gone"])
    assert [each.error for each in downloads] == [*errors, "file_not_found"]
    assert downloads[0].content == downloads[-2].content == b"\0\xff"
