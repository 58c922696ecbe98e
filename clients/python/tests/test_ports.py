import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from agent_process import until
from sockets import serving

DATA = os.urandom(12 << 20)


@pytest.fixture
def echo():
    """An echo server. It says goodbye after the end of its input, which needs a half-closed connection."""

    def handle(connection):
        while data := connection.recv(1 << 16):
            connection.sendall(data)
        connection.sendall(b"bye")

    with serving(handle) as path:
        yield path


@pytest.fixture
def idle():
    """A TCP socket that holds its port and does not listen yet."""
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        yield server


@pytest.mark.usefixtures("each_wire")
def test_a_tunnel_carries_both_ways_and_half_closes(vm, echo, fails):
    with vm.dial(echo) as tunnel, ThreadPoolExecutor(1) as pool:
        answer = pool.submit(tunnel.read)
        tunnel.write(DATA)
        tunnel.write_eof()
        assert answer.result() == DATA + b"bye"
    with vm.dial(echo) as tunnel:
        tunnel.close()
        with fails("ABORTED"):
            tunnel.write("late")
    assert until(lambda: vm.stats().agent.tunnels == 0)


def test_forwarding(vm, echo):
    with vm.forward(echo) as forward, ThreadPoolExecutor(1) as pool:
        address = forward.local_host, forward.local_port
        assert forward.url == f"http://127.0.0.1:{forward.local_port}"
        with socket.create_connection(address) as client, client.makefile("rb") as answers:
            answer = pool.submit(answers.read)
            client.sendall(DATA)
            client.shutdown(socket.SHUT_WR)
            assert answer.result() == DATA + b"bye"
        with socket.create_connection(address) as client:
            client.sendall(b"a")
            assert client.recv(1) == b"a"
            vm.close()
            with pytest.raises(ConnectionResetError):
                client.recv(1)


@pytest.mark.usefixtures("each_wire")
def test_a_port_that_refuses(vm, idle, fails):
    port, errors = idle.getsockname()[1], []
    with fails("IO_FAILED", errno="ECONNREFUSED"):
        vm.dial(port)
    with vm.forward(port, on_error=errors.append) as forward:
        with pytest.raises(ConnectionResetError), socket.create_connection(("127.0.0.1", forward.local_port)) as client:
            client.recv(1)
        with fails("IO_FAILED", errno="EADDRINUSE"):
            vm.forward(port, local_port=forward.local_port)
    assert until(lambda: errors)[0].detail.errno == "ECONNREFUSED"
    with fails("TIMED_OUT"):
        vm.wait_for_port(port, 0.05)
    idle.listen()
    vm.wait_for_port(port)


def test_stats(vm):
    stats = vm.stats()
    assert stats.memory.total_bytes == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert (stats.cpu.count, stats.agent.connections > 0) == (os.cpu_count(), True)


def test_a_server_on_another_address_of_the_guest(vm, fails):
    with socket.create_server(("127.0.1.1", 0)) as server:
        address = server.getsockname()
        with fails("IO_FAILED"):
            vm.dial(address[1])
        with vm.dial(address) as tunnel:
            with server.accept()[0] as connection:
                connection.sendall(b"dialled")
            assert tunnel.read() == b"dialled"
        with vm.forward(address) as forward, socket.create_connection(("127.0.0.1", forward.local_port)) as client:
            with server.accept()[0] as connection:
                connection.sendall(b"!")
            assert client.recv(1) == b"!"
        vm.wait_for_port(address)
        with fails("INVALID_ARGUMENT"):
            vm.dial((*address, 0))
