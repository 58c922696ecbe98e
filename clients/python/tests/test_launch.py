"""Most launchers here print the shared agent's target, which saves starting an agent for each."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import anyio
import pytest
from agent_process import AGENT, CLI, ROOT, is_running, until, written
from launchers import agent_launcher, path_with

import guestwire
from guestwire import aio
from guestwire._guest_source import GuestSource, shell_exit_code

# This launcher runs a background `sleep` in place of a guest. The sleep ignores SIGINT. On SIGINT the launcher cleans
# up: it prints to both streams, pauses, and then writes the file `tidied`.
TIDY = """
sleep 300 &
trap 'echo tidying; echo tidying >&2; sleep 0.1; echo more; echo more >&2; echo yes >tidied; exit' INT
echo $$ $! >pids
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A shell starts a background job with SIGINT ignored, and children inherit that. If the tests were started in that
    # way, no launcher could trap SIGINT. Installing a handler here gives children the default action again.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def tidy(agent):
    return f"{TIDY} echo {agent.target}; wait"


def left_running(folder):
    return [pid for pid in written(folder / "pids").split() if is_running(pid)]


def assert_tidied(folder):
    assert ((folder / "tidied").exists(), left_running(folder)) == (True, [])


def manual_example(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs/launchers.md").read_text(), re.DOTALL)[1]


def test_the_manuals_launcher_lasts_until_dispose_which_waits_for_its_end(tmp_path, monkeypatch, fails):
    monkeypatch.setenv("PATH", path_with(tmp_path, "guestwire-agent", ["node", "--", str(AGENT)]))
    with guestwire.launch(manual_example("sh")) as vm:
        folder = Path(vm.target.removeprefix("unix:")).resolve().parent
        assert vm.exec(["pwd"]).stdout_text == f"{folder}/workspace\n"
        child = vm.spawn(["sleep", "300"], detached=True)
    assert (folder.exists(), is_running(child.pid)) == (False, False)
    vm.dispose()
    with fails("ABORTED"):
        vm.exec(["true"])


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_the_manuals_example_boots_a_real_guest_and_leaves_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", path_with(tmp_path, "guestwire", CLI))
    names = {}
    exec(manual_example("python"), names)
    assert capsys.readouterr().out == "Linux\n"
    assert not Path(names["vm"].target.split(":")[1]).parent.exists()


def test_an_exception_or_close_ends_the_guest(tidy, tmp_path):
    with pytest.raises(ZeroDivisionError), guestwire.launch(tidy):
        raise ZeroDivisionError
    assert_tidied(tmp_path)
    (tmp_path / "tidied").unlink()
    guestwire.launch(tidy).close()
    assert_tidied(tmp_path)


def test_the_guest_outlives_the_thread_that_launched_it(tidy, tmp_path):
    loop = asyncio.new_event_loop()
    launched = []
    thread = threading.Thread(target=lambda: launched.append(loop.run_until_complete(aio.launch(tidy))))
    thread.start()
    thread.join()
    assert loop.run_until_complete(launched[0].exec(["sleep", "0.2"])).ok
    assert len(left_running(tmp_path)) == 2
    loop.run_until_complete(launched[0].dispose())
    loop.close()
    assert_tidied(tmp_path)


@pytest.mark.parametrize("printed", ["", "unix:/nonexistent/guestwire.sock"])
def test_a_cancelled_boot_is_tidied_up_before_the_cancellation_goes_on(printed, tmp_path):
    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(aio.launch, f"{TIDY} echo {printed}; wait")
            await asyncio.to_thread(written, tmp_path / "pids")
            group.cancel_scope.cancel()
        assert_tidied(tmp_path)

    asyncio.run(main())


def test_a_cancellation_that_comes_before_the_launcher_runs_is_not_missed():
    async def main():
        for _ in range(5):
            launching = asyncio.ensure_future(aio.launch(["sleep", "3000"], stop_grace=3000))
            await asyncio.sleep(0)
            launching.cancel()
            with pytest.raises(asyncio.CancelledError):
                await launching

    asyncio.run(main())


CALLER = """
import ctypes, os, sys, time, guestwire
vm = guestwire.launch(sys.argv[1])
fork = {"fork": os.fork, "native fork": ctypes.PyDLL(None).fork}.get(sys.argv[2])
if fork and fork() == 0:
    os.read(0, 1)
    os._exit(0)
print(flush=True)
if sys.argv[2] != "exit":
    time.sleep(300)
"""


@pytest.mark.parametrize(
    "ending",
    [
        "Ctrl-C",
        "group killed",
        "fork",
        *(pytest.param(each, marks=pytest.mark.full) for each in ("exit", "native fork")),
    ],
)
def test_the_launcher_tidies_up_however_its_caller_ends(ending, tidy, tmp_path):
    argv = [sys.executable, "-c", CALLER, tidy, ending]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    env = {**os.environ, "PYTHONPATH": str(ROOT / "clients/python/src")}
    with subprocess.Popen(argv, env=env, start_new_session=True, **pipes) as caller:
        assert caller.stdout.readline() == b"\n"
        if ending.endswith("fork"):
            caller.kill()
        elif ending != "exit":
            os.killpg(caller.pid, signal.SIGINT if ending == "Ctrl-C" else signal.SIGKILL)
        # The forked child outlives the caller. After os.fork, the client closes the child's copy of the socket that
        # keeps the launcher alive. So the guest must end even though the test has not yet reaped the caller.
        if ending != "fork":
            caller.wait()
        until(lambda: not left_running(tmp_path))
    assert_tidied(tmp_path)


def test_a_launcher_under_a_script_that_dies_at_once_may_finish_tidying(tidy, tmp_path):
    (tmp_path / "inner").write_text(tidy.replace("sleep 0.1", "sleep 0.5"))
    (tmp_path / "outer").write_text("sh inner\ntrue\n")
    guestwire.launch(["sh", "outer"]).dispose()
    assert_tidied(tmp_path)


def test_a_launcher_that_ignores_sigint_gets_sigterm_without_the_wait(tidy, tmp_path):
    guestwire.launch("trap '' INT" + tidy.replace("' INT", "' TERM"), stop_grace=3000).dispose()
    assert_tidied(tmp_path)


@pytest.mark.full
def test_a_launcher_that_will_not_end_is_killed(agent, tmp_path, fails):
    vm = guestwire.launch(f"trap '' INT TERM; sleep 300 & echo $$ $! >pids; echo {agent.target}; wait", stop_grace=1)
    with fails("TIMED_OUT", "did not end within 1 s and was killed"):
        vm.dispose()
    until(lambda: not left_running(tmp_path))


@pytest.mark.full
def test_a_frozen_guest_does_not_hold_up_dispose(tmp_path):
    vm = guestwire.launch(agent_launcher(tmp_path), silence=3000)
    child = vm.spawn(["sleep", "300"])
    vm._inner._channel._link._current._transport.pause_reading()
    vm.dispose()
    assert (list(tmp_path.glob("guest-*")), is_running(child.pid)) == ([], False)


def test_a_target_may_come_in_pieces_with_a_bom_blank_lines_and_crlf(agent):
    line = f"printf '\\357\\273\\277\\r\\n unix'; sleep 0.05; printf '%s\\r\\nmore\\n' :{agent.socket}; sleep 300"
    with guestwire.launch(line) as vm:
        assert vm.target == agent.target


def test_a_flood_blocks_neither_side_and_a_later_death_is_named(agent, tmp_path, fails):
    flood = "head -c 20000000 /dev/zero"
    line = f"echo {agent.target}; {flood}; {flood} >&2; mkfifo go; read _ <go; printf 'disk \\033full' >&2; exit 3"
    with guestwire.launch(line, reconnect=3000) as vm:
        child = vm.spawn(["sleep", "300"], abandon_after=1)
        until((tmp_path / "go").exists)
        (tmp_path / "go").write_text("\n")
        for call in child.wait, lambda: vm.exec(["true"]), lambda: vm.files.read("x"):
            with fails("UNAVAILABLE", "the launcher exited with code 3. Its last words:\ndisk full"):
                call()


@pytest.mark.parametrize(
    ("launcher", "code", "words"),
    [
        ("echo no KVM >&2; exit 4", "UNAVAILABLE", "code 4 before it printed a target. Its last words:\nno KVM"),
        ("echo unix:/nonexistent/s", "UNAVAILABLE", "before its guest answered: it must run until it is interrupted"),
        ("sleep 300 & kill -KILL $$", "UNAVAILABLE", "exited with code 137"),
        ("kill -KILL $PPID", "UNAVAILABLE", "the launcher was killed before"),
        (["/nonexistent/launcher"], "UNAVAILABLE", "/nonexistent/launcher"),
        ("echo Booting...; sleep 300", "INVALID_ARGUMENT", "it printed a bad target 'Booting...'"),
        ("yes | tr -d '\\n'", "INVALID_ARGUMENT", "it printed a bad target 'yyy"),
        ("printf unix:; yes | tr -d '\\n'", "UNAVAILABLE", "use a shorter"),
        ([], "INVALID_ARGUMENT", "launcher is empty"),
        (" ", "INVALID_ARGUMENT", "launcher is empty"),
        (["sleep", 1], "INVALID_ARGUMENT", "launcher holds 1"),
        ("a\0", "INVALID_ARGUMENT", "launcher holds a NUL"),
    ],
)
def test_a_bad_launcher_gets_a_short_and_clear_error(launcher, code, words, fails):
    with fails(code, words) as caught:
        guestwire.launch(launcher)
    assert len(caught.value.message) < 10_000


@pytest.mark.parametrize(
    ("printed", "words"), [("", "did not print a line with a target"), ("unix:/nonexistent/s", "no agent answered")]
)
def test_a_launcher_that_hangs_is_given_up(printed, words, fails):
    # On a busy machine, the launcher may not have printed its output when the wait ends. So the test tries longer
    # waits.
    for wait in 0.2, 2, 20:
        with fails("TIMED_OUT", f"within {wait} s") as caught:
            guestwire.launch(f"echo {printed}; echo waiting for a disk >&2; sleep 300", wait=wait)
        if words in caught.value.message and caught.value.message.endswith("waiting for a disk"):
            return
    raise caught.value


def test_the_default_launcher_gets_the_image_and_the_token(agent, tmp_path, monkeypatch, fails):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:/usr/bin:/bin")
    fake = tmp_path / "bin/guestwire"
    fake.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" "$GUESTWIRE_TOKEN" >given; echo {agent.target}; sleep 300')
    fake.chmod(0o755)
    GuestSource(image=tmp_path / "my $app.tar", token="secret").open_blocking().dispose()
    assert written(tmp_path / "given").split("\n") == ["vm", "start", f"--image={tmp_path}/my $app.tar", "secret"]

    fake.write_text("#!/bin/sh\nexit 127")
    with fails("UNAVAILABLE", "put the guestwire command"):
        guestwire.launch()
    with fails("INVALID_ARGUMENT", "is for the default launcher", field="image"):
        guestwire.launch(["true"], image="app.tar")


def test_a_source_is_one_of_a_target_a_launcher_and_an_image(agent, fails):
    with fails("INVALID_ARGUMENT", "target and image are both given"):
        GuestSource(target=agent.target, image="app.tar")
    with fails("INVALID_ARGUMENT", "no target was given"):
        GuestSource(target="")
    assert "secret" not in repr(GuestSource(token="secret"))
    with GuestSource(target=agent.target).open_blocking() as vm:
        assert [shell_exit_code(vm.shell(line)) for line in ("true", "exit 3", "kill $$")] == [0, 3, 143]
        for argv, cwd, code in (["nonexistent"], "/", 127), (["/etc/passwd"], "/", 126), (["true"], "/missing", None):
            with fails("START_FAILED") as caught:
                vm.exec(argv, cwd=cwd)
            assert shell_exit_code(caught.value) == code
