import asyncio
import dataclasses
import os
import threading

import pytest
from agent_process import is_running, written

from guestwire import VMError, aio


def test_output_comes_while_the_program_runs_and_a_callback_may_make_calls(vm, tmp_path):
    pieces = []

    def on_stdout(text):
        pieces.append((text, threading.current_thread()))
        vm.files.write(tmp_path / "go", "")

    line = r"printf 'a\303'; until [ -e go ]; do sleep 0.02; done; printf '\251\303'; cat >&2; exit 3"
    errors = []
    result = vm.shell(line, cwd=tmp_path, stdin="in", on_stdout=on_stdout, on_stderr=errors.append)
    assert pieces == [(text, threading.current_thread()) for text in ("a", "é", "\ufffd")]
    assert (errors, result.stdout, result.stderr, result.returncode) == (["in"], b"a\xc3\xa9\xc3", b"in", 3)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("seq 1000; seq 2000 >&2", {"max_output_bytes": 101, "on_overflow": "truncate"}),
        ("seq 1000; echo little >&2", {"max_output_bytes": 100, "on_overflow": "truncate"}),
        ("printf 1234", {"max_output_bytes": 4}),
        ("yes", {"max_output_bytes": 5}),
        ("echo so far; exec sleep 600", {"timeout": 1}),
        ("cat; kill -9 $$", {}),
        ("true", {"cwd": "/no/such"}),
        ("true", {"max_output_bytes": 1 << 40}),
    ],
)
def test_the_outcome_is_that_of_a_plain_exec(vm, line, options):
    def outcome(**more):
        try:
            code, result = None, vm.shell(line, login=False, **options, **more)
        except VMError as error:
            code, result = error.code, error.detail.result
        # After an error only stdout is compared, because the rest of the result depends on when the program was
        # stopped.
        return code, result and (result.stdout if code else dataclasses.replace(result, record=None))

    assert outcome(on_stdout=len) == outcome()


@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt])
def test_a_callback_that_raises_stops_the_program(vm, failure):
    pids = []

    def on_stdout(text):
        pids.append(int(text))
        raise failure

    with pytest.raises(failure):
        vm.shell("echo $$; exec sleep 600", on_stdout=on_stdout)
    assert not is_running(pids[0])


def test_children_that_outlive_the_program_are_left(vm, tmp_path):
    vm.shell("sleep 600 >/dev/null 2>&1 & echo $! > pid", cwd=tmp_path, on_stdout=len)
    assert is_running(written(tmp_path / "pid"))


def test_a_chosen_id_runs_once(vm, tmp_path):
    seen, id = [], os.urandom(4).hex()
    for _ in range(2):
        vm.shell("echo ran | tee -a runs", cwd=tmp_path, id=id, on_stdout=seen.append)
    assert (seen, (tmp_path / "runs").read_text()) == (["ran\n"] * 2, "ran\n")


def test_asyncio_awaits_a_callback_and_a_cancellation_stops_the_program(agent):
    async def main():
        pid = asyncio.get_running_loop().create_future()

        async def on_stdout(text):
            pid.set_result(int(text))
            await asyncio.Event().wait()

        async with aio.connect(agent.target) as vm:
            running = asyncio.create_task(vm.shell("echo $$; exec sleep 600", on_stdout=on_stdout))
            await pid
            running.cancel()
            with pytest.raises(asyncio.CancelledError):
                await running
            assert not is_running(pid.result())

    asyncio.run(main())


def test_a_callback_that_cannot_be_called_is_refused(vm, fails):
    for callback in "print", asyncio.sleep:
        with fails("INVALID_ARGUMENT", field="on_stderr"):
            vm.exec(["true"], on_stderr=callback)
