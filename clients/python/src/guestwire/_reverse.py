"""A reverse tunnel, which lets programs in the guest reach one server on the host.

The guest listens, and announces each new connection by an id on the Listen stream. The client accepts that connection
with a Dial call, connects to the server, and relays the bytes. The server's address is fixed before the guest is asked
to listen, so nothing that the guest sends can redirect a connection.
"""

from __future__ import annotations

import asyncio
import contextlib
import errno
import os
import socket
import sys
import time
from collections.abc import Callable

from ._errors import LinkError, VMError, broken, failure, invalid
from ._ports import MESSAGE_BYTES, Tunnel, open_tunnel, relay, report_failure, reset_unless_closed
from ._requests import check_text, random_id
from ._tasks import background, cleaning_up, finishes, within
from ._wire.calls import Rpc
from ._wire.channel import Channel
from ._wire.codec import build
from ._wire.recovery import backoff, is_transient
from ._wire.retries import Retries
from .v1 import tunnel_pb2 as pb

ReversePort = int | str | os.PathLike[str]
"""A TCP port, or the path of a Unix socket."""

# The most connections that one listener relays at once. Each takes a file descriptor, and the guest is untrusted.
_MAX_CONNECTIONS = 1024
_MAX_CONNECTION_ID_CHARS = 256
_CLOSE_SECONDS = 5
_FULL_QUEUE_SECONDS = 30
_MAX_PORT = 65535
# The size of sun_path without its NUL.
_MAX_SOCKET_PATH_BYTES = 107 if sys.platform == "linux" else 103


class Reverse:
    """A listener in the guest that forwards each connection to one address on the host.

    It listens again after a lost connection to the agent, and runs until it or its VM is closed.
    """

    def __init__(
        self,
        channel: Channel,
        request: pb.ListenRequest,
        address: tuple[str, int] | str,
        on_error: Callable[[VMError], object] | None,
    ) -> None:
        self._channel = channel
        self._request = request
        self._address = address
        self._on_error = on_error
        self._relays: dict[str, asyncio.Task[None]] = {}
        self._listening: asyncio.Task[None] | None = None
        self._ready = asyncio.get_running_loop().create_future()
        self._lost = False
        """The caller has been told that the listener cannot be reached."""
        self._closing: asyncio.Task[None] | None = None
        self._closed = asyncio.Event()
        self._refusal: VMError | None = None

    @property
    def guest_port(self) -> int | str:
        """Where the guest listens: the port, or the absolute path of the socket."""
        return self._request.socket_path or self._request.port

    async def close(self) -> None:
        """Stops listening, and ends its connections."""
        with cleaning_up():
            await finishes(self._disconnect(), _CLOSE_SECONDS)

    async def wait_closed(self, timeout: float | None = None) -> None:
        """Waits until the listener or its VM has been closed. Raises if the guest refuses to listen again.

        After `timeout` seconds it raises TimeoutError, and the listener keeps running.
        """
        await within(timeout, self._closed.wait(), "the listener's end")
        if self._refusal:
            raise self._refusal

    async def __aenter__(self) -> Reverse:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<Reverse {self.guest_port!r} to {self._address!r}>"

    async def _begin(self) -> None:
        self._channel.resources.add(self)
        self._listening = background(self._keep_listening())
        try:
            await asyncio.wait([self._ready, self._listening], return_when=asyncio.FIRST_COMPLETED)
            if self._refusal:
                raise self._refusal
            if self._closing:
                raise VMError("ABORTED", f"the connection to {self._channel.target} was closed by this client")
            if not self._ready.done():
                self._listening.result()
        except BaseException:
            self._disconnect()
            raise

    async def _keep_listening(self) -> None:
        """Repeats the Listen call under one id, until the listener is closed or refused.

        Once the guest has listened, this outlasts the reconnect limit: a paused guest needs the listener when it
        resumes.
        """
        retries, failures = Retries(self._channel), 0
        while True:
            try:
                await self._listen(retries)
            except VMError as error:
                try:
                    await retries.after(error)
                    failures = 0
                except VMError as final:
                    if not self._ready.done():
                        raise
                    is_temporary = self._is_temporary(error)
                    # ABORTED is no outage: an earlier call of ours arrived late, and displaced this one.
                    if not is_temporary or (final.code != "ABORTED" and not self._lost):
                        self._lost = True
                        report_failure(final, self._on_error, f"the listener on {self.guest_port!r}")
                    if not is_temporary:
                        self._refusal = final
                        self._disconnect()
                        return
                    retries, failures = Retries(self._channel), failures + 1
                    await asyncio.sleep(backoff(failures + 1))

    def _is_temporary(self, error: VMError) -> bool:
        channel = self._channel
        redials = is_transient(error) and channel.reconnect > 0 and channel.has("resume")
        return redials or error.code in ("ABORTED", "QUOTA_EXCEEDED")

    async def _listen(self, retries: Retries) -> None:
        attempt = retries.begin(self._channel.limit("heartbeat_ms") / 1000)
        with self._channel.calls.stream(attempt, Rpc.listen, self._request) as stream:
            while (message := await stream.receive()) is not None:
                if not self._ready.done():
                    self._learn_address(message)
                retries.progress()
                self._lost = False
                if len(message.connection) > _MAX_CONNECTION_ID_CHARS:
                    raise broken(f"it announced a connection with an id of over {_MAX_CONNECTION_ID_CHARS} characters")
                if (connection := message.connection) and connection not in self._relays:
                    await self._take(connection)
        raise LinkError("the stream of a listener ended")

    def _learn_address(self, message: pb.ListenResponse) -> None:
        """Stores the actual port or absolute path, so that later calls ask for it even if the workspace has changed."""
        asked = self._request
        if asked.socket_path and message.socket_path.startswith("/"):
            asked.socket_path = message.socket_path
        elif not asked.socket_path and 1 <= message.port <= _MAX_PORT and asked.port in (0, message.port):
            asked.port = message.port
        else:
            raise broken("it does not listen where it was asked to")
        self._ready.set_result(None)

    async def _take(self, connection: str) -> None:
        while len(self._relays) >= _MAX_CONNECTIONS:
            await asyncio.wait(self._relays.values(), return_when=asyncio.FIRST_COMPLETED)
        task = self._relays[connection] = background(self._relay(connection))
        task.add_done_callback(lambda _: self._relays.pop(connection))

    async def _relay(self, connection: str) -> None:
        try:
            # Closing the tunnel early resets the guest's connection, which tells the program there of the failure.
            async with await self._accept(connection) as tunnel:
                reader, writer = await self._dial_host()
                try:
                    await relay(tunnel, reader, writer)
                finally:
                    reset_unless_closed(writer)
        except VMError as error:
            # NOT_FOUND is harmless: the connection was announced twice, or was gone before it was accepted.
            if error.code != "NOT_FOUND":
                report_failure(error, self._on_error, f"a connection from {self.guest_port!r}")

    async def _accept(self, connection: str) -> Tunnel:
        """Accepts an announced connection. A guest at its limit of tunnels keeps it waiting, so this retries."""
        refusals = 0
        while True:
            try:
                return await open_tunnel(self._channel, pb.DialRequest(accept=connection))
            except VMError as error:
                if error.code != "QUOTA_EXCEEDED":
                    raise
            await asyncio.sleep(backoff((refusals := refusals + 1) + 1))

    async def _dial_host(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        try:
            if isinstance(self._address, str):
                return await asyncio.open_connection(sock=await _connect_unix(self._address), limit=MESSAGE_BYTES)
            return await asyncio.open_connection(*self._address, limit=MESSAGE_BYTES)
        # A name that cannot be looked up at all, such as "a..b", is a UnicodeError.
        except (OSError, UnicodeError) as cause:
            problem = f"on the host: cannot connect to {self._address!r}: {cause}"
            number = getattr(cause, "errno", None) or 0
            raise failure("IO_FAILED", problem, errno=errno.errorcode.get(number)) from cause

    def _disconnect(self) -> asyncio.Task[None]:
        if not self._closing:
            self._channel.resources.discard(self)
            self._closing = self._channel.linger(self._close_listener())
            self._closing.add_done_callback(lambda _: self._closed.set())
        return self._closing

    async def _close_listener(self) -> None:
        tasks = [*self._relays.values(), *filter(None, [self._listening])]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        # If this fails, the listener expires in the guest by itself.
        with contextlib.suppress(VMError):
            request = pb.CloseListenerRequest(id=self._request.id)
            await self._channel.call(Rpc.close_listener, request, retries=Retries(self._channel, _CLOSE_SECONDS))


async def reverse(
    channel: Channel,
    guest_port: ReversePort,
    host_port: ReversePort,
    host: str | None,
    user: str | None,
    on_error: Callable[[VMError], object] | None,
) -> Reverse:
    in_guest, address = _check_port("guest_port", guest_port, 0), _server_address(host_port, host)
    channel.need("tunnel.reverse")
    if user is not None:
        channel.need("user")
    where = {"socket_path" if isinstance(in_guest, str) else "port": in_guest}
    listener = Reverse(channel, build(pb.ListenRequest, id=random_id(), user=user, **where), address, on_error)
    await listener._begin()
    return listener


def _server_address(host_port: ReversePort, host: str | None) -> tuple[str, int] | str:
    port = _check_port("host_port", host_port, 1)
    if host == "":
        raise invalid("host", "is empty: give a name or an address, or leave it out for 127.0.0.1")
    if isinstance(port, int):
        return "127.0.0.1" if host is None else check_text("host", host), port
    if host is not None:
        raise invalid("host", "excludes a socket's path as host_port")
    # Resolve the path now, since the process may change its directory later.
    path = os.path.abspath(port)
    if (length := len(os.fsencode(path))) > _MAX_SOCKET_PATH_BYTES:
        raise invalid("host_port", f"has {length} bytes in full: give a path of at most {_MAX_SOCKET_PATH_BYTES}")
    return path


async def _connect_unix(path: str) -> socket.socket:
    """Connects to a Unix socket, retrying on a full backlog. asyncio would mistake its EAGAIN for "in progress"."""
    deadline, refusals = time.monotonic() + _FULL_QUEUE_SECONDS, 0
    with contextlib.ExitStack() as unless_made:
        sock = unless_made.enter_context(socket.socket(socket.AF_UNIX))
        sock.setblocking(False)
        while (number := sock.connect_ex(path)) == errno.EAGAIN and time.monotonic() < deadline:
            await asyncio.sleep(backoff((refusals := refusals + 1) + 1))
        if number:
            raise OSError(number, os.strerror(number))
        unless_made.pop_all()
        return sock


def _check_port(field: str, port: ReversePort, lowest: int) -> int | str:
    given = os.fspath(port) if isinstance(port, os.PathLike) else port
    if isinstance(given, str) and given.isdigit():
        raise invalid(field, f"is the text {given!r}: give a port as a number, or write a socket's path with a slash")
    if (isinstance(given, str) and given and "\0" not in given) or (
        type(given) is int and lowest <= given <= _MAX_PORT
    ):
        return given
    raise invalid(field, f"is {port!r}: give a port from {lowest} to {_MAX_PORT}, or the path of a Unix socket")
