"""Lets programs in the guest reach one server on the host."""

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
from ._ports import MESSAGE_BYTES, Tunnel, carry, open_tunnel, report_failure, reset_unless_closed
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

# The guest decides how many connections there are, and each takes one of the host's descriptors.
_MAX_CONNECTIONS = 1024
_MAX_CONNECTION_ID_CHARS = 256
_CLOSE_SECONDS = 5
_FULL_QUEUE_SECONDS = 30
_MAX_PORT = 65535
# sun_path, less its NUL.
_MAX_SOCKET_PATH_BYTES = 107 if sys.platform == "linux" else 103


class Reverse:
    """A listener in the guest, whose connections are carried to one address on the host.

    It comes back after a lost connection, and lasts until it, or its VM object, is closed.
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
        self._carrying: dict[str, asyncio.Task[None]] = {}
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
        """Returns once it, or its VM object, has been closed. Raises if the guest refuses to listen again.

        After `timeout` seconds it raises TimeoutError, and the listener goes on.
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
        """Once the guest has listened, this goes on past the reconnect limit: a paused guest needs it when it wakes."""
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
                    may_pass = self._may_pass(error)
                    # ABORTED only says that an earlier call of ours arrived late, and displaced this one.
                    if not may_pass or (final.code != "ABORTED" and not self._lost):
                        self._lost = True
                        report_failure(final, self._on_error, f"the listener on {self.guest_port!r}")
                    if not may_pass:
                        self._refusal = final
                        self._disconnect()
                        return
                    retries, failures = Retries(self._channel), failures + 1
                    await asyncio.sleep(backoff(failures + 1))

    def _may_pass(self, error: VMError) -> bool:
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
                if (connection := message.connection) and connection not in self._carrying:
                    await self._take(connection)
        raise LinkError("the stream of a listener ended")

    def _learn_address(self, message: pb.ListenResponse) -> None:
        """Later calls name the same place, also after the workspace has changed."""
        asked = self._request
        if asked.socket_path and message.socket_path.startswith("/"):
            asked.socket_path = message.socket_path
        elif not asked.socket_path and 1 <= message.port <= _MAX_PORT and asked.port in (0, message.port):
            asked.port = message.port
        else:
            raise broken("it does not listen where it was asked to")
        self._ready.set_result(None)

    async def _take(self, connection: str) -> None:
        while len(self._carrying) >= _MAX_CONNECTIONS:
            await asyncio.wait(self._carrying.values(), return_when=asyncio.FIRST_COMPLETED)
        task = self._carrying[connection] = background(self._carry(connection))
        task.add_done_callback(lambda _: self._carrying.pop(connection))

    async def _carry(self, connection: str) -> None:
        try:
            # Closing the tunnel early resets the guest's connection, which is how it learns of a failure here.
            async with await self._accept(connection) as tunnel:
                reader, writer = await self._dial_host()
                try:
                    await carry(tunnel, reader, writer)
                finally:
                    reset_unless_closed(writer)
        except VMError as error:
            # A connection can be announced twice, or be gone before it is taken.
            if error.code != "NOT_FOUND":
                report_failure(error, self._on_error, f"a connection from {self.guest_port!r}")

    async def _accept(self, connection: str) -> Tunnel:
        """While the guest has no room for a tunnel, the connection waits there until its time is up."""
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
        tasks = [*self._carrying.values(), *filter(None, [self._listening])]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        # If this fails, the listener ends by itself for lack of a call.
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
    # The process may change its directory later.
    path = os.path.abspath(port)
    if (length := len(os.fsencode(path))) > _MAX_SOCKET_PATH_BYTES:
        raise invalid("host_port", f"has {length} bytes in full: give a path of at most {_MAX_SOCKET_PATH_BYTES}")
    return path


async def _connect_unix(path: str) -> socket.socket:
    """A server's full queue gives EAGAIN, which asyncio would take for a connection that is under way."""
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
