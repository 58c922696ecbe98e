import functools
import os
import shlex
import subprocess

import pytest
from agent_process import AGENT, Agent, is_running, until
from sockets import relay, serving

import guestwire
from guestwire._transport.target import Target, parse_target


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("vsock:3", Target("vsock", "3", 4747)),
        ("vsock:3:52", Target("vsock", "3", 52)),
        ("hvsock:/run/vm:a", Target("hvsock", "/run/vm:a", 4747)),
        ("hvsock:/run/vm:1:52", Target("hvsock", "/run/vm:1", 52)),
        ("https://[::1]/a b/", Target("https", "::1", 443, "[::1]", "/a%20b")),
    ],
)
def test_parsing(text, target):
    assert parse_target(text) == target


@pytest.mark.parametrize(
    "text",
    ["", None, "local", "local:x", "vsock:", "vsock:0", "vsock:3:", "unix:", "command: ", "tcp:h:1", "http://h?q"],
)
def test_a_bad_target(fails, text):
    with fails("INVALID_ARGUMENT", field="target"):
        parse_target(text)


def test_a_password_is_not_repeated(fails):
    with fails("INVALID_ARGUMENT") as caught:
        parse_target("http://me:secret@host")
    assert "secret" not in str(caught.value)


def test_hybrid_vsock_waits_for_the_guest(agent):
    asked = []

    def vmm(connection):
        asked.append(connection.recv(64))
        if len(asked) > 2:
            connection.sendall(b"OK 1073741824\n")
            relay(connection, agent.socket)

    with serving(vmm) as path, guestwire.connect(f"hvsock:{path}:52") as vm:
        assert vm.exec(["true"]).ok
    assert asked == [b"CONNECT 52\n"] * 3


@pytest.mark.usefixtures("each_wire")
def test_tcp_and_tls(tmp_path, fails):
    key, cert, token = (tmp_path / name for name in ("key", "cert", "token"))
    token.write_text("sesame\n")
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    flags = ["--listen", "tcp:127.0.0.1:0", "--token-file", token]
    with Agent(*flags) as plain, Agent(*flags, "--tls-cert", cert, "--tls-key", key) as secure:
        http, https = (f"{scheme}://{agent.addresses[1][4:]}" for scheme, agent in [("http", plain), ("https", secure)])
        data = os.urandom(5 << 20)
        for target in http, https:
            with guestwire.connect(target, token="sesame", ca=cert.read_bytes()) as vm:
                assert vm.spawn(["cat"]).communicate(data)[0] == data
        with fails("UNAVAILABLE", "not trusted"):
            guestwire.connect(https, token="sesame", wait=600)
        with fails("UNAUTHENTICATED"):
            guestwire.connect(http, token="barley", wait=600)
        with fails("INVALID_ARGUMENT", field="token"):
            guestwire.connect(http, token="sesame\n")


def test_local_is_private_and_ends_with_its_client(monkeypatch, tmp_path, fails):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GUESTWIRE_LOCAL_AGENT", str(AGENT))
    monkeypatch.setenv("GUESTWIRE_AGENT_DISABLE", "exec")
    vm = guestwire.connect("local:")
    assert vm.exec(["pwd"]).stdout_text == f"{tmp_path}\n"
    pid = vm.spawn(["sleep", "600"]).pid
    vm.close()
    assert not is_running(pid)
    with guestwire.connect("local:") as vm, fails("UNAVAILABLE", "killed by signal 9", started="unknown"):
        vm.shell("kill -KILL $PPID", login=False)
    monkeypatch.setenv("GUESTWIRE_LOCAL_AGENT", str(tmp_path / "none"))
    with fails("UNAVAILABLE", "GUESTWIRE_LOCAL_AGENT"):
        guestwire.connect("local:", wait=600)


@pytest.mark.usefixtures("each_wire")
def test_a_relay_command_is_run_again(agent, tmp_path):
    pids, events = tmp_path / "pids", []
    target = f"command:echo $$ >> {pids}; exec {shlex.join(['node', '--', str(AGENT), '--relay', agent.target])}"
    with guestwire.connect(target, on_connection=events.append) as vm, vm.spawn(["cat"]) as child:
        os.kill(int(pids.read_text()), 9)
        assert child.communicate("still here")[0] == b"still here"
    assert [event and event.code for event in events] == ["UNAVAILABLE", None]
    assert not any(map(is_running, pids.read_text().split()))


@pytest.mark.usefixtures("each_wire")
def test_a_command_runs_once_whichever_wire_it_answers_in(agent, wire, tmp_path):
    relaying = shlex.join(["node", "--", str(AGENT), "--relay", agent.target])
    with guestwire.connect(f"command:echo ran >> {tmp_path}/runs; exec {relaying}") as vm:
        assert vm.exec(["true"]).ok
        assert vm._inner._channel.calls.link._current.has_frames == (wire == "frames")
    assert (tmp_path / "runs").read_text() == "ran\n"


@pytest.mark.parametrize(
    ("target", "wait", "words"),
    [
        ("unix:/no/such/socket", 0.1, "there is no such socket"),
        (f"unix:/{'a' * 200}", 600, "use a shorter"),
        ("command:no-such-program", 600, "not found"),
        ("command:echo no route >&2; exit 255", 0, "exited with code 255: no route"),
        ("command:echo Welcome to the machine; cat >/dev/null", 0, "does not speak HTTP/2"),
    ],
)
def test_what_cannot_be_reached_says_why(fails, target, wait, words):
    with fails("UNAVAILABLE", words):
        guestwire.connect(target, wait=wait)


def test_a_restarted_agent_interrupts_and_then_serves(fails):
    with Agent() as agent, guestwire.connect(agent.target) as vm:
        child = vm.spawn(["true"], detached=True)
        agent.end()
        agent.start()
        assert vm.exec(["true"]).ok
        with fails("INTERRUPTED"):
            child.stdout.read()


@pytest.mark.usefixtures("each_wire")
def test_a_connection_cut_again_and_again(agent):
    cuts, data = [], os.urandom(8 << 20)
    cutting = functools.partial(relay, path=agent.socket, cut_after=1_500_001, on_cut=lambda: cuts.append(1))
    with serving(cutting) as path, guestwire.connect(f"unix:{path}") as vm:
        assert vm.spawn(["cat"]).communicate(data)[0] == data
    assert until(lambda: len(cuts) >= 5)
