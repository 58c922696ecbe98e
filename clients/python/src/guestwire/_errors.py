from __future__ import annotations

import contextlib
import dataclasses
import errno
import os
from collections.abc import Iterator
from typing import Any

from ._records import ErrorCode, ErrorDetail
from ._tables import CODE_BY_ERRNO

GONE: tuple[ErrorCode, ...] = ("NOT_FOUND", "EXPIRED", "INTERRUPTED")
# The built-in exception that an error also inherits from, if it has no errno to choose one by.
_BUILT_IN_BY_CODE: dict[ErrorCode, type[OSError]] = {
    "IO_FAILED": OSError,
    "PERMISSION_DENIED": PermissionError,
    "TIMED_OUT": TimeoutError,
    "UNAVAILABLE": ConnectionError,
}
# The fields of the schema that a caller knows by another name.
_KEYWORDS = {
    **dict.fromkeys(("command", "command_bytes", "args", "args_bytes"), "argv"),
    **dict.fromkeys(("timeout_ms", "wait_ms"), "timeout"),
    **dict.fromkeys(("expires_at", "expires_in_ms"), "expires"),
    **{f"{name}_bytes": name for name in ("cwd", "path", "destination", "target")},
    **{f"{name}_ms": name for name in ("kill_grace", "abandon_after")},
    "globs": "glob",
    "excludes": "exclude",
}
_joined_classes: dict[type[OSError], type[VMError]] = {}


class VMError(Exception):
    """The error that every call of this client fails with. Branch on `code`: the message is meant for people.

    Where Python has a built-in exception for the same failure, the error is an instance of that too: FileNotFoundError
    for the errno ENOENT, TimeoutError for the code TIMED_OUT, and so on.
    """

    __module__ = "guestwire"

    def __new__(cls, *args: Any, **keywords: Any) -> VMError:
        # The constructor picks a subclass from the error's details, as OSError's does.
        kind = _class_for(*args, **keywords) if cls is VMError else cls
        return super(VMError, kind).__new__(kind)

    def __init__(self, code: ErrorCode, message: str, detail: ErrorDetail | None = None) -> None:
        self.args = (message,)
        self.code: ErrorCode = code
        self.message = message
        self.detail = detail or ErrorDetail()
        if isinstance(self, OSError):
            _describe(self, message, self.detail)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    def __reduce__(self) -> tuple[Any, ...]:
        return VMError, (self.code, self.message, self.detail)


def _class_for(code: ErrorCode, message: str, detail: ErrorDetail | None = None) -> type[VMError]:
    number = _errno_number(detail) if detail else None
    built_in = type(OSError(number, message)) if number else _BUILT_IN_BY_CODE.get(code)
    if built_in and built_in not in _joined_classes:
        _joined_classes[built_in] = type("VMError", (VMError, built_in), {"__module__": "guestwire"})
    return _joined_classes[built_in] if built_in else VMError


def _describe(error: OSError, message: str, detail: ErrorDetail) -> None:
    error.errno, error.filename = _errno_number(detail), detail.path
    error.strerror = os.strerror(error.errno) if error.errno else message


def _errno_number(detail: ErrorDetail) -> int | None:
    """Returns the errno's number on the host, to match the caller's `errno` module. It may differ from Linux's."""
    number = getattr(errno, detail.errno or "", None)
    return number if isinstance(number, int) else None


class LinkError(VMError, ConnectionError):
    """The connection failed, so the outcome of a call on it is unknown. If `permanent`, retrying will not help."""

    def __init__(self, message: str, *, permanent: bool = False) -> None:
        super().__init__("UNAVAILABLE", message)
        self.permanent = permanent


class OverdueError(LinkError):
    """The connection seems alive, but this call is not being answered."""


def failure(code: ErrorCode, message: str, **facts: Any) -> VMError:
    return VMError(code, message, ErrorDetail(**facts))


def with_facts(error: VMError, **facts: Any) -> VMError:
    """Returns a copy of the error with more details. It copies because several calls may share one error."""
    copy = VMError(error.code, error.message, dataclasses.replace(error.detail, **facts))
    copy.__cause__ = error.__cause__
    return copy


def fresh(error: VMError) -> VMError:
    """Returns a copy without the traceback, for an error that is stored and later raised through the Connect runtime.

    The runtime's stack frames hold pyqwest objects, which the garbage collector cannot traverse. If such an object
    refers to a stored error whose traceback refers to those frames, the cycle and its connection are never freed.
    """
    made = type(error).__new__(type(error), error.code, error.message, error.detail)
    VMError.__init__(made, error.code, error.message, error.detail)
    made.__dict__.update(error.__dict__)
    made.__cause__ = error.__cause__
    return made


def invalid(field: str, problem: str) -> VMError:
    return failure("INVALID_ARGUMENT", f"{field} {problem}", field=field)


def from_host(cause: OSError) -> VMError:
    """Converts a failed system call on the host to the VMError that the guest would give."""
    path = cause.filename2 or cause.filename
    facts = {"errno": errno.errorcode.get(cause.errno or 0), "path": path if isinstance(path, str) else None}
    error = failure(CODE_BY_ERRNO.get(facts["errno"], "IO_FAILED"), f"on the host: {cause}", **facts)
    error.__cause__ = cause
    return error


@contextlib.contextmanager
def host_errors() -> Iterator[None]:
    try:
        yield
    except VMError:
        raise
    except OSError as cause:
        raise from_host(cause) from cause


def keyword_of(field: str) -> str:
    """Returns the keyword by which the caller knows a field of the schema."""
    return _KEYWORDS.get(field, field)


def lacking(capability: str) -> VMError:
    return failure("UNSUPPORTED", f"the backend lacks the capability {capability!r}", capability=capability)


def broken(problem: str) -> VMError:
    """Builds the error for a reply that violates the protocol. The guest is untrusted, so this is an ordinary error."""
    return VMError("PROTOCOL_ERROR", f"the backend broke the protocol: {problem}")
