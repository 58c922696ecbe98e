"""Connections to servers in the guest."""

import asyncio
import contextlib
import errno
import socket
import struct
import time
from collections.abc import Callable
from typing import Any

from ._errors import VMError, broken, failure, invalid
from ._executions import DEFAULT_HOLD_SECONDS, POLL_PAUSE_SECONDS
from ._options import Data
from ._reader import Reader
from ._requests import milliseconds, seconds, to_bytes
from ._tasks import TaskPool, background, cleaning_up
from ._wire.calls import Rpc
from ._wire.channel import Channel
from ._wire.codec import build
from ._wire.recovery import log
from ._wire.retries import Retries
from ._wire.stream import Stream
from .v1 import tunnel_pb2 as pb

Port = int | str | tuple[str, int]
"""A TCP port on the guest's loopback, the path of a Unix socket in the guest, or one of its IP addresses and a port."""

# The first revision of the protocol that has `address`.
_ADDRESS_REVISION = 2
MESSAGE_BYTES = 256 << 10


class Tunnel(Reader):
    """One connection to a server in the guest. It fails if the connection to the agent is lost, and is not resumed.

    Reading ends when the server half-closes the connection. `close` ends both directions at once.
    """

    def __init__(self, stream: Stream[pb.DialResponse]) -> None:
        super().__init__(self._receive, self._close)
        self._stream = stream
        self._read_ended = self._write_ended = False
        self._error: VMError | None = None

    async def write(self, data: Data) -> None:
        """Sends data, at the pace at which the server reads. If the server answers at length, read concurrently."""
        if self._write_ended:
            raise VMError("INVALID_STATE", "the tunnel's sending half has been shut down")
        content = to_bytes("data", data)
        for start in range(0, len(content), MESSAGE_BYTES):
            await self._send(content[start : start + MESSAGE_BYTES])

    async def write_eof(self) -> None:
        """Half-closes the connection: the server sees the end of the stream, and can still answer."""
        if not self._write_ended:
            self._write_ended = True
            await self._send(b"", eof=True)

    async def _send(self, data: bytes, *, eof: bool = False) -> None:
        stream = self._stream
        if await stream.drain():
            stream.send(pb.DialRequest(eof=True) if eof else pb.DialRequest(data=data), len(data))
            if await stream.drain() or eof:
                return
        raise self._error or stream.error or failure("IO_FAILED", "the server closed the connection", errno="EPIPE")

    async def _receive(self) -> bytes:
        while not self._read_ended:
            if self._error:
                raise self._error
            try:
                message = await self._stream.receive()
                if message is None:
                    raise broken("it ended a tunnel before the end of the server's data")
            except VMError as error:
                if not self._read_ended:
                    self._error = error
                    self._stream.close()
                continue
            self._read_ended = message.eof
            if data := message.data:
                return data
        return b""

    def _close(self) -> None:
        # If both directions have ended, let the call finish by itself. A reset could drop data still in the agent.
        self._stream.over = self._read_ended and self._write_ended
        self._read_ended = True
        self._error = self._error or VMError("ABORTED", "the tunnel was closed by this client")
        self._stream.close()


class Forward:
    """A listener on the host that forwards each connection to the guest. It runs until it or its VM is closed."""

    def __init__(self, server: asyncio.Server, relays: set[asyncio.Task[None]], channel: Channel) -> None:
        host, port = server.sockets[0].getsockname()[:2]
        self.local_host: str = host
        self.local_port: int = port
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        self._server, self._relays, self._channel = server, relays, channel
        channel.resources.add(self)

    async def close(self) -> None:
        """Stops listening, and ends its connections."""
        self._disconnect()
        if self._relays:
            with cleaning_up():
                await asyncio.wait(self._relays)

    async def __aenter__(self) -> "Forward":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _disconnect(self) -> None:
        self._channel.resources.discard(self)
        self._server.close()
        for task in self._relays:
            task.cancel()


async def dial(channel: Channel, port: Port) -> Tunnel:
    return await open_tunnel(channel, build(pb.DialRequest, **address_field(channel, port)))


async def open_tunnel(channel: Channel, request: pb.DialRequest) -> Tunnel:
    # No data is sent before the connection is made, so until then the call is safe to retry.
    retries = Retries(channel, harmless=True)
    while True:
        try:
            with contextlib.ExitStack() as unless_made:
                attempt = retries.begin(channel.limit("heartbeat_ms") / 1000)
                stream = unless_made.enter_context(channel.calls.duplex(attempt, Rpc.dial, request))
                made = await stream.receive()
                if made is None or made.data or made.eof:
                    raise broken("its tunnel did not begin with an empty message")
                unless_made.pop_all()
                return Tunnel(stream)
        except VMError as error:
            await retries.after(error)


async def wait_for_port(channel: Channel, port: Port, timeout: float) -> None:
    deadline = time.monotonic() + seconds("timeout", timeout)
    while True:
        hold = min(max(deadline - time.monotonic(), 0), DEFAULT_HOLD_SECONDS)
        request = build(pb.WaitForPortRequest, wait_ms=milliseconds("timeout", hold), **address_field(channel, port))
        if (await channel.call(Rpc.wait_for_port, request, hold=hold)).listening:
            return
        if time.monotonic() >= deadline:
            raise VMError("TIMED_OUT", f"nothing in the guest listened on {port!r} within {timeout:g} s")
        await asyncio.sleep(POLL_PAUSE_SECONDS)


async def forward(
    channel: Channel,
    port: Port,
    local: tuple[str, int],
    on_error: Callable[[VMError], object] | None,
) -> Forward:
    channel.need("tunnel")
    build(pb.DialRequest, **address_field(channel, port))
    relays: set[asyncio.Task[None]] = set()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async with await dial(channel, port) as tunnel:
                await relay(tunnel, reader, writer)
        except VMError as error:
            report_failure(error, on_error, f"a forwarded connection to {port!r}")

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = background(serve(reader, writer))
        relays.add(task)
        task.add_done_callback(relays.discard)
        task.add_done_callback(lambda _: reset_unless_closed(writer))

    try:
        # Bind only the first address, since a name with two addresses would get two different free ports.
        family, *_, address = (await asyncio.get_running_loop().getaddrinfo(*local, type=socket.SOCK_STREAM))[0]
        server = await asyncio.start_server(accept, str(address[0]), local[1], family=family, limit=MESSAGE_BYTES)
    except OSError as cause:
        problem = f"cannot listen on {local[0]}:{local[1]}: {cause.strerror}"
        raise failure("IO_FAILED", problem, errno=errno.errorcode.get(cause.errno or 0)) from cause
    return Forward(server, relays, channel)


async def relay(tunnel: Tunnel, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Relays bytes between a tunnel and a connection on the host, until both directions have ended."""
    async with TaskPool(3) as pool:
        await pool.add(_relay_in(reader, tunnel))
        await pool.add(_relay_out(tunnel, writer))
    writer.close()
    await writer.wait_closed()


def report_failure(error: VMError, on_error: Callable[[VMError], object] | None, subject: str) -> None:
    log.info("%s failed: %r", subject, error)
    if on_error:
        asyncio.get_running_loop().call_soon(on_error, error)


async def _relay_in(reader: asyncio.StreamReader, tunnel: Tunnel) -> None:
    while data := await reader.read(MESSAGE_BYTES):
        await tunnel.write(data)
    await tunnel.write_eof()


async def _relay_out(tunnel: Tunnel, writer: asyncio.StreamWriter) -> None:
    async for data in tunnel.chunks():
        writer.write(data)
        await writer.drain()
    writer.write_eof()


def reset_unless_closed(writer: asyncio.StreamWriter) -> None:
    """Resets the connection, so that the peer cannot mistake a broken stream for a complete one."""
    if writer.is_closing():
        return
    with contextlib.suppress(OSError):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()


def address_field(channel: Channel, port: Port) -> dict[str, Any]:
    if not isinstance(port, tuple):
        return {"socket_path" if isinstance(port, str) else "port": port}
    if len(port) != 2:
        raise invalid("port", f"is {port!r}: give (host, port)")
    if channel.info.protocol_revision < _ADDRESS_REVISION:
        raise failure("UNSUPPORTED", "this agent can reach only 127.0.0.1 and ::1: give a port alone, or upgrade it")
    return {"address": build(pb.GuestAddress, host=port[0], port=port[1])}
