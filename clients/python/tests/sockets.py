"""Servers on Unix sockets that stand between the client and an agent, or in an agent's place."""

import contextlib
import socket
import socketserver
import tempfile
import threading


@contextlib.contextmanager
def serving(handle):
    """Calls `handle(connection)` on a new thread for each connection, and yields the socket's path."""

    def handler(connection, *_):
        with contextlib.suppress(OSError):
            handle(connection)

    with (
        tempfile.TemporaryDirectory(prefix="guestwire-test-") as folder,
        socketserver.ThreadingUnixStreamServer(f"{folder}/s", handler) as server,
    ):
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server.server_address
        finally:
            server.shutdown()


def relay(connection, path, cut_after=float("inf"), on_cut=lambda: None):
    """Joins a connection to the socket at `path`, until either direction has carried `cut_after` bytes."""

    def carry(source, sink):
        carried = 0
        with contextlib.suppress(OSError):
            while carried < cut_after and (data := source.recv(int(min(1 << 16, cut_after - carried)))):
                sink.sendall(data)
                carried += len(data)
        if carried >= cut_after:
            on_cut()
        for each in source, sink:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    with socket.socket(socket.AF_UNIX) as upstream:
        upstream.connect(path)
        back = threading.Thread(target=carry, args=[upstream, connection])
        back.start()
        carry(connection, upstream)
        back.join()
