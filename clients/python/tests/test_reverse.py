import queue

import pytest
from scripted_backend import STREAM, envelope
from sockets import serving

from guestwire.v1.tunnel_pb2 import ListenResponse

LISTENS = {"capabilities": ["tunnel", "tunnel.reverse"]}


def test_the_guest_reaches_a_server_on_the_host(vm, fails):
    with serving(lambda connection: connection.sendall(b"from the host")) as path:
        with vm.reverse(0, path) as reverse, vm.dial(reverse.guest_port) as tunnel:
            assert tunnel.read() == b"from the host"
        with fails("IO_FAILED", errno="ECONNREFUSED"):
            vm.dial(reverse.guest_port)


def test_a_connection_that_the_host_cannot_make_is_reported(vm, tmp_path):
    errors = queue.SimpleQueue()
    with vm.reverse(0, tmp_path / "missing", on_error=errors.put) as reverse:
        with pytest.raises(ConnectionResetError), vm.dial(reverse.guest_port) as tunnel:
            tunnel.read()
        assert isinstance(errors.get(), FileNotFoundError)


def test_a_host_that_is_no_name_is_reported(vm):
    errors = queue.SimpleQueue()
    with vm.reverse(0, 80, host="a..b", on_error=errors.put) as reverse:
        with pytest.raises(ConnectionResetError), vm.dial(reverse.guest_port) as tunnel:
            tunnel.read()
        assert "a..b" in str(errors.get(timeout=30))


def test_its_end_can_be_waited_for(vm, tmp_path):
    with vm.reverse(0, tmp_path / "server") as reverse, pytest.raises(TimeoutError):
        reverse.wait_closed(0.01)
    reverse.wait_closed()


def listening(*messages):
    """Returns a handler that answers Listen with these messages, and other calls with an empty one."""
    stream = [envelope(message) for message in messages]
    return lambda call: call.answer(stream, STREAM, end=False) if call.method == "Listen" else call.answer(b"")


def test_a_listener_that_cannot_go_on_ends_with_the_reason(backend, fails):
    respond = listening(ListenResponse(port=1), ListenResponse(connection="x" * 300))
    with backend(respond, info=LISTENS) as vm, fails("PROTOCOL_ERROR", "announced"):
        vm.reverse(0, "/no-server", on_error=lambda _: None).wait_closed(30)


@pytest.mark.parametrize(("asked", "answer"), [(1, {"port": 2}), ("socket", {"socket_path": "socket"})])
def test_a_guest_that_listens_elsewhere_is_refused(backend, fails, asked, answer):
    with backend(listening(ListenResponse(**answer)), info=LISTENS) as vm, fails("PROTOCOL_ERROR", "asked to"):
        vm.reverse(asked, "/no-server")


@pytest.mark.parametrize(
    ("ports", "options", "field"),
    [
        (("80", 80), {}, "guest_port"),
        ((70_000, 80), {}, "guest_port"),
        ((0, 0), {}, "host_port"),
        ((0, "/" + "x" * 200), {}, "host_port"),
        ((0, "/a\0b"), {}, "host_port"),
        ((0, 80), {"host": ""}, "host"),
        ((0, "/socket"), {"host": "localhost"}, "host"),
    ],
)
def test_a_wrong_port_is_named(vm, fails, ports, options, field):
    with fails("INVALID_ARGUMENT", field=field):
        vm.reverse(*ports, **options)
