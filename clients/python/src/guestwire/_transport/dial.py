import asyncio
import errno
import re
import socket
import ssl
import sys

from .._errors import LinkError, invalid
from .._tasks import background, within
from .program import run_program
from .session import Session
from .target import Target

_MAX_VMM_REPLY_BYTES = 64
_ABANDONED_REPLY_SECONDS = 60
_HINTS = {
    errno.ENOENT: "there is no such socket; check the path, and that the agent or VM is running",
    errno.ECONNREFUSED: "nothing is listening there; check that the agent or VM is running",
    errno.ECONNRESET: "the connection was reset; check that the agent is running",
    errno.EACCES: "permission denied; check the socket's owner and mode",
}


def tls_context(ca: str | bytes | None) -> ssl.SSLContext:
    try:
        if ca is not None and not ca:
            raise ValueError("it is empty")
        context = ssl.create_default_context(cadata=ca.decode() if isinstance(ca, bytes) else ca)
    except (ssl.SSLError, TypeError, ValueError) as cause:
        raise invalid("ca", f"must be the text of PEM certificates ({cause})") from cause
    context.set_alpn_protocols(["h2"])
    return context


async def dial(target: Target, tls: ssl.SSLContext | None, session: Session) -> None:
    """Makes one attempt to connect `session` to a target."""
    loop = asyncio.get_running_loop()
    try:
        match target.kind:
            case "http" | "https":
                await loop.create_connection(lambda: session, target.address, target.port, ssl=tls)
                return
            case "unix":
                sock = await _connect("AF_UNIX", target.address)
            case "hvsock":
                sock = await _greet_vmm(await _connect("AF_UNIX", target.address), target.port)
            case "vsock":
                sock = await _connect("AF_VSOCK", (int(target.address), target.port))
            case "command" | "local":
                sock, session.program = run_program(target)
        await loop.create_connection(lambda: session, sock=sock)
    except LinkError:
        # LinkError is an OSError too, but needs no rewording.
        raise
    except ssl.SSLCertVerificationError as cause:
        problem = f"its certificate is not trusted ({cause.verify_message}): give the CA that signed it"
        raise LinkError(problem, permanent=True) from cause
    except ssl.SSLEOFError as cause:
        raise LinkError("the connection was closed before any answer") from cause
    except ssl.SSLError as cause:
        raise LinkError(f"it does not speak HTTP/2 over TLS ({cause.reason}): try http://", permanent=True) from cause
    except OSError as cause:
        raise LinkError(_HINTS.get(cause.errno or 0) or str(cause) or "the connection was closed") from cause


async def _connect(family: str, address: str | tuple[int, int]) -> socket.socket:
    if not hasattr(socket, family):
        raise LinkError(f"this Python has no {family} sockets on {sys.platform}", permanent=True)
    sock = socket.socket(getattr(socket, family), socket.SOCK_STREAM)
    try:
        sock.setblocking(False)
        if isinstance(address, str):
            _connect_unix(sock, address)
        else:
            await asyncio.get_running_loop().sock_connect(sock, address)
    except BaseException:
        sock.close()
        raise
    return sock


def _connect_unix(sock: socket.socket, path: str) -> None:
    # A Unix socket connects at once or not at all, and asyncio would mistake a full backlog's EAGAIN for "in progress".
    try:
        sock.connect(path)
    except OSError as cause:
        if cause.errno is None:
            raise LinkError(f"{cause}: use a shorter or relative path", permanent=True) from cause
        raise


async def _greet_vmm(sock: socket.socket, port: int) -> socket.socket:
    """Asks a VMM's hybrid vsock socket for a guest port. Bytes after its "OK" line stay in the socket."""
    asking = background(within(_ABANDONED_REPLY_SECONDS, _ask_vmm(sock, port), "the VMM's reply"))
    try:
        await asyncio.shield(asking)
    except BaseException:
        # vhost-device-vsock stops serving if a client leaves before its reply, so close the socket only after that.
        asking.add_done_callback(lambda _: sock.close())
        raise
    return sock


async def _ask_vmm(sock: socket.socket, port: int) -> None:
    loop = asyncio.get_running_loop()
    await loop.sock_sendall(sock, b"CONNECT %d\n" % port)
    reply = b""
    while not reply.endswith(b"\n") and len(reply) < _MAX_VMM_REPLY_BYTES:
        byte = await loop.sock_recv(sock, 1)
        if not byte:
            raise LinkError(f"nothing in the guest is listening on vsock port {port}; it may be booting")
        reply += byte
    if not re.fullmatch(rb"OK \d+\n", reply):
        raise LinkError(f"the VMM answered {reply!r}; is this a hybrid vsock socket?")
