import dataclasses
import re
from typing import Literal
from urllib.parse import quote, urlsplit

from .._errors import VMError, failure

_DEFAULT_VSOCK_PORT = 4747
# The largest CID or port. The next value means "any" to the kernel.
_MAX_VSOCK_NUMBER = 0xFFFF_FFFE
_FORMS = "vsock:CID[:PORT], hvsock:/path[:PORT], unix:/path, http://HOST:PORT, https://HOST, command:SHELL or local:"


@dataclasses.dataclass(frozen=True)
class Target:
    kind: Literal["vsock", "hvsock", "unix", "http", "https", "command", "local"]
    address: str = ""
    """The CID, path, host or shell string."""
    port: int = 0
    authority: str = "guestwire"
    prefix: str = ""


def parse_target(text: str) -> Target:
    """Parses a target. There is no default, so that a forgotten target cannot run commands on this machine."""
    if not isinstance(text, str) or not text:
        raise _refusal(f"no target was given: use {_FORMS}")
    if re.match(r"https?://[^/]*@", text):
        # This message leaves the target out, since it holds a secret.
        raise _refusal("bad target: a URL cannot hold a password: use a token")
    try:
        return _parse(text)
    except ValueError as problem:
        raise _refusal(f"bad target {text!r}: {problem}") from None


def _parse(text: str) -> Target:
    if "\0" in text:
        raise ValueError("it holds a NUL")
    scheme, colon, rest = text.partition(":")
    match scheme + colon:
        case "vsock:":
            cid, colon, port = rest.partition(":")
            return Target("vsock", str(_number("CID", cid)), _number("port", port) if colon else _DEFAULT_VSOCK_PORT)
        case "hvsock:":
            path, colon, port = rest.rpartition(":")
            if not (colon and port.isdecimal()):
                path, port = rest, str(_DEFAULT_VSOCK_PORT)
            return Target("hvsock", _given(path, "the VMM's socket, as hvsock:/path"), _number("port", port))
        case "unix:":
            return Target("unix", _given(rest, "the socket, as unix:/path"))
        case "http:" | "https:":
            return _parse_url(text)
        case "command:":
            return Target("command", _given(rest.strip() and rest, "a command that runs the agent on stdio"))
        case "local:" if rest:
            raise ValueError("nothing may follow local:")
        case "local:":
            return Target("local")
        case "tcp:":
            raise ValueError(f"an agent that listens on {text} is reached as http://{rest}")
    raise ValueError(f"use {_FORMS}")


def _parse_url(text: str) -> Target:
    url = urlsplit(text)
    if not url.hostname:
        raise ValueError("it is not a URL such as http://HOST:PORT")
    if url.query or url.fragment:
        raise ValueError("the URL may have a path, but no query or fragment")
    tls = url.scheme == "https"
    port = url.port if url.port is not None else 443 if tls else 80
    authority = url.netloc.encode("idna").decode()
    return Target("https" if tls else "http", url.hostname, port, authority, quote(url.path.rstrip("/"), safe="/%:@"))


def _number(what: str, digits: str) -> int:
    if re.fullmatch("[0-9]{1,10}", digits) and 1 <= int(digits) <= _MAX_VSOCK_NUMBER:
        return int(digits)
    raise ValueError(f"the {what} must be a number from 1 to {_MAX_VSOCK_NUMBER}")


def _given(value: str, what: str) -> str:
    if not value:
        raise ValueError(f"give {what}")
    return value


def _refusal(message: str) -> VMError:
    return failure("INVALID_ARGUMENT", message, field="target")
