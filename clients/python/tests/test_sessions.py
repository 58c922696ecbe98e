import re
import sys

import pytest

import guestwire


def test_state_carries_over_and_outlasts_what_ends_a_line(vm, tmp_path, fails):
    with vm.session() as session:
        session.run(f"cd {tmp_path}; A=1; greet() {{ echo hello $A; }}").check()
        assert session.run("echo no >&2; exit 3").returncode == 3
        with fails("TIMED_OUT", "'sleep 600'"):
            session.run("sleep 600", timeout=0.2)
        with session.spawn("greet; A=2", stdin=False) as child:
            assert (child.stdout.read(), child.result().session) == (b"hello 1\n", session.name)
        seen = []
        session.run("greet", on_stdout=seen.append)
        assert (seen, vm.exec(["pwd"], session=session.name).stdout_text) == (["hello 1\n"], f"{tmp_path}\n")
        with fails("INVALID_ARGUMENT", field="login"):
            vm.shell("true", session=session.name, login=False)
    with fails("NOT_FOUND"):
        session.run("true")


def test_only_a_named_session_outlasts_its_client(agent, vm):
    with guestwire.connect(agent.target) as other, other.session("kept", env={"A": "1"}, cwd="/"):
        other.session()
    assert [(each.name, each.cwd) for each in vm.sessions()] == [("kept", "/")]
    assert vm.session("kept").run("echo $A").stdout == b"1\n"
    vm.close_session("kept")
    assert vm.sessions() == []


def test_a_name_stands_for_its_execution_and_is_free_again(vm, fails):
    first = vm.spawn_shell("echo first; exec sleep 600", name="web", detached=True)
    with fails("ALREADY_EXISTS"):
        vm.spawn(["true"], name="web")
    assert vm.attach("web", read_only=True).stdout.readline() == b"first\n"
    assert vm.executions.cancel("web").id == first.id
    second = vm.exec(["true"], name="web").record
    assert (vm.executions.wait("web").id, second.name) == (second.id, "web")


def test_a_server_is_waited_for(vm, tmp_path):
    serve = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.bind('s'); s.listen(); print('Up: 7'); input()"
    with vm.spawn([sys.executable, "-uc", serve], cwd=tmp_path) as child:
        child.wait_for_port(str(tmp_path / "s"))
        assert child.wait_for_output("Up:") == child.wait_for_output(re.compile(r"\Aup: \d\Z", re.I)) == "Up: 7"
        with pytest.raises(TimeoutError, match="Up: 7"):
            child.wait_for_output("U.:", timeout=0.1)
        assert child.stdout.readline() == b"Up: 7\n"


def test_a_wait_fails_once_the_program_has_ended(vm, tmp_path, fails):
    child = vm.spawn_shell("echo broken >&2; exit 3")
    with fails("INVALID_STATE", "'echo broken >&2; exit 3' exited with code 3") as caught:
        child.wait_for_port(str(tmp_path / "s"), timeout=600)
    assert (caught.value.detail.result.stdout, caught.value.detail.result.returncode) == (b"broken\n", 3)
    with fails("INVALID_ARGUMENT", field="pattern"):
        child.wait_for_output(re.compile("(?=a)"))
