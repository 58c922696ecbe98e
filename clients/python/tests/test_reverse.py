import queue

import pytest
from sockets import serving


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


@pytest.mark.parametrize(
    ("ports", "options", "field"),
    [
        (("80", 80), {}, "guest_port"),
        ((70_000, 80), {}, "guest_port"),
        ((0, 0), {}, "host_port"),
        ((0, "/socket"), {"host": "localhost"}, "host"),
    ],
)
def test_a_wrong_port_is_named(vm, fails, ports, options, field):
    with fails("INVALID_ARGUMENT", field=field):
        vm.reverse(*ports, **options)
