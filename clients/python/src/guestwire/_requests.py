"""Checks a caller's arguments and turns them into requests."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, overload

from google.protobuf.timestamp_pb2 import Timestamp

from ._convert import names_of
from ._errors import invalid
from ._keywords import check_keywords
from ._options import Data, ExecOptions, Limits, Name, SpawnOptions, StartOptions
from ._wire.codec import build
from .v1 import process_pb2, system_pb2

_AFTER_EXIT = names_of(process_pb2.AfterExit)
_OVERFLOW = names_of(process_pb2.Overflow)
_LIMIT_CAPABILITIES = {"memory_bytes": "memory", "pids": "pids", "cpus": "cpus", "rlimits": "rlimits"}


def exec_request(
    argv: Sequence[Name],
    options: ExecOptions,
    script: Data | None = None,
    script_args: Sequence[str] = (),
    *,
    line: str | None = None,
) -> process_pb2.ExecRequest:
    """Builds an Exec request. `line` is a line for a session's shell, and takes the place of `argv`."""
    check_keywords(options, ExecOptions)
    fields = _start_fields(argv, options, script, script_args)
    if line is not None:
        fields["session"].line = to_bytes("line", line)
    if (stdin := options.get("stdin")) is not None:
        fields["stdin"] = to_bytes("stdin", stdin)
    if overflow := options.get("on_overflow"):
        fields["on_overflow"] = choice("on_overflow", overflow, _OVERFLOW)
        fields["required_capabilities"] += ["truncate"] if overflow == "truncate" else []
    return build(process_pb2.ExecRequest, max_output_bytes=options.get("max_output_bytes"), **fields)


def spawn_request(
    argv: Sequence[Name],
    options: SpawnOptions,
    *,
    open_stdin: bool,
    terminal: process_pb2.Terminal | None = None,
    line: str | None = None,
    background: bool = False,
) -> process_pb2.SpawnRequest:
    fields = _start_fields(argv, options, options.get("script"), options.get("script_args", ()))
    if line is not None:
        fields["session"].line = to_bytes("line", line)
        fields["session"].background = background
    if terminal is not None:
        fields["required_capabilities"].append("terminal")
    if options.get("detached"):
        if options.get("owner_key"):
            raise invalid("owner_key", "excludes detached, which means no owner")
        fields["required_capabilities"].append("detach")
    retain = options.get("retain_bytes")
    return build(process_pb2.SpawnRequest, open_stdin=open_stdin, terminal=terminal, retain_bytes=retain, **fields)


def defaults_request(
    env: Mapping[str, str | None] | None, user: str | None, workspace: str | None, expires: datetime | float | None
) -> system_pb2.SetDefaultsRequest:
    fields: dict[str, Any] = {}
    if isinstance(expires, datetime):
        fields["expires_at"] = timestamp(expires)
    elif expires == math.inf:
        fields["never_expires"] = True
    elif expires is not None:
        fields["expires_in_ms"] = math.ceil(seconds("expires", expires) * 1000)
    variables = (env or {}).items()
    fields["env"] = {name: value for name, value in variables if value is not None}
    fields["unset_env"] = [name for name, value in variables if value is None]
    return build(system_pb2.SetDefaultsRequest, user=user, workspace=workspace, **fields)


def title_of(request: process_pb2.ExecRequest) -> str | None:
    """Returns the name for a shell line or a script in error messages, where the shell's own name would say nothing."""
    if request.HasField("script"):
        return "the script"
    args: Sequence[str | bytes] = request.args or request.args_bytes
    line = request.session.line or (args[1] if request.shell_text and len(args) == 2 else "")
    return repr(line[:200].decode(errors="replace") if isinstance(line, bytes) else line[:200]) if line else None


def timestamp(time: datetime) -> Timestamp:
    return Timestamp(seconds=int(time.replace(microsecond=0).timestamp()), nanos=time.microsecond * 1000)


def to_bytes(field: str, data: Data) -> bytes:
    if isinstance(data, str):
        return _encode(field, data)
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise invalid(field, f"is of type {type(data).__name__}: give str or bytes")


def to_name(field: str, name: Name) -> str | bytes:
    """Returns a name as text if it is UTF-8, and otherwise as bytes, which need the capability "bytes"."""
    data = to_bytes(field, os.fspath(name) if isinstance(name, os.PathLike) else name)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def choice(field: str, name: str, names: Mapping[int, str]) -> int:
    for number, each in names.items():
        if each == name:
            return number
    raise invalid(field, f"is {name!r}: give one of {', '.join(names.values())}")


def seconds(field: str, value: float) -> float:
    if isinstance(value, int | float) and value >= 0:
        return value
    raise invalid(field, f"is {value!r}: give seconds, 0 or more")


@overload
def milliseconds(field: str, value: float) -> int: ...
@overload
def milliseconds(field: str, value: float | None) -> int | None: ...
def milliseconds(field: str, value: float | None) -> int | None:
    if value is None:
        return None
    if seconds(field, value) * 1000 > 0xFFFF_FFFF:
        raise invalid(field, f"is {value!r}: give seconds, {0xFFFF_FFFF // 1000} at most")
    # Rounded first, or 1.1 s would be 1,101 ms.
    return math.ceil(round(value * 1000, 6))


def check_id(id: str) -> str:
    return check_text("id", id)


def check_text(field: str, text: str) -> str:
    if not isinstance(text, str) or not text:
        raise invalid(field, "must be a string that is not empty")
    return text


def one_or_many(field: str, texts: str | Sequence[str]) -> list[str]:
    if not isinstance(texts, Iterable):
        raise invalid(field, f"is {texts!r}: give a string, or a list of them")
    return [check_text(field, text) for text in ([texts] if isinstance(texts, str) else texts)]


def random_id() -> str:
    return os.urandom(12).hex()


def _start_fields(
    argv: Sequence[Name], options: StartOptions, script: Data | None, script_args: Sequence[str]
) -> dict[str, Any]:
    """Builds the fields that Exec and Spawn share.

    An older backend would silently drop the fields that it does not know. So the request lists every capability that it
    relies on, and such a backend refuses it instead.
    """
    needs: list[str] = []
    fields: dict[str, Any] = {"required_capabilities": needs, **_program_fields(argv, options.get("cwd"))}
    if any(name.endswith("_bytes") for name in fields):
        needs.append("bytes")
    if script is not None:
        fields["script"] = to_bytes("script", script)
        needs.append("script")
    if script_args:
        fields["script_args"] = _listed("script_args", script_args)
    if not options:
        return fields
    if env := options.get("env"):
        fields["env"] = dict(env)
    if labels := options.get("labels"):
        fields["labels"] = dict(labels)
        needs.append("records")
    if user := options.get("user"):
        fields["user"] = user
        needs.append("user")
    elif user not in (None, ""):
        raise invalid("user", f"is {user!r}: give a name or a uid as a string")
    if (name := options.get("name")) is not None:
        fields["name"] = check_text("name", name)
        needs.append("names")
    if (session := options.get("session")) is not None:
        fields["session"] = build(process_pb2.SessionLine, name=check_text("session", session))
        needs.append("sessions")
    if after_exit := options.get("after_exit"):
        fields["after_exit"] = choice("after_exit", after_exit, _AFTER_EXIT)
    if (limits := options.get("limits")) not in (None, {}):
        fields["limits"] = _limits(limits, needs)
    if (abandon_after := options.get("abandon_after")) == math.inf:
        fields["never_abandon"] = True
    else:
        fields["abandon_after_ms"] = milliseconds("abandon_after", abandon_after)
    if (timeout := options.get("timeout")) == math.inf:
        fields["no_timeout"] = True
    elif timeout == 0:
        raise invalid("timeout", "is 0: give more, or math.inf for no deadline")
    else:
        fields["timeout_ms"] = milliseconds("timeout", timeout)
    fields["kill_grace_ms"] = milliseconds("kill_grace", options.get("kill_grace"))
    for flag in "merge_stderr", "generated_id", "shell_text":
        fields[flag] = options.get(flag)
    fields["id"] = None if (id := options.get("id")) is None else check_id(id)
    fields["instance_id"] = options.get("instance_id")
    return fields


def _program_fields(argv: Sequence[Name], cwd: Name | None) -> dict[str, Any]:
    names = [to_name(f"argv[{index}]", name) for index, name in enumerate(_listed("argv", argv))]
    fields: dict[str, Any] = {}
    for field, name in ("command", names[0] if names else ""), ("cwd", "" if cwd is None else to_name("cwd", cwd)):
        fields[field if isinstance(name, str) else f"{field}_bytes"] = name
    if all(isinstance(name, str) for name in names[1:]):
        fields["args"] = names[1:]
    else:
        fields["args_bytes"] = [to_bytes("argv", name) for name in names[1:]]
    return fields


def _listed(field: str, names: Sequence[Name]) -> list[Name]:
    if isinstance(names, str | bytes | os.PathLike):
        raise invalid(field, "must be a list with one element for each argument; `shell` runs a command line")
    return list(names)


def _limits(limits: Limits | None, needs: list[str]) -> process_pb2.ResourceLimits:
    if not isinstance(limits, Mapping) or not isinstance(limits.get("rlimits") or {}, Mapping):
        raise invalid("limits", 'must be a dict, such as {"pids": 100, "rlimits": {"nofile": 4096}}')
    check_keywords(limits, Limits)
    fields: dict[str, Any] = dict(limits)
    needs += [f"limits.{_LIMIT_CAPABILITIES[name]}" for name, value in fields.items() if value not in (None, {})]
    fields["rlimits"] = {}
    for name, limit in (limits.get("rlimits") or {}).items():
        soft, hard = limit if isinstance(limit, tuple) else (limit, limit)
        fields["rlimits"][name] = build(process_pb2.Rlimit, soft=soft, hard=hard)
    return build(process_pb2.ResourceLimits, **fields)


def _encode(field: str, text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError as cause:
        raise invalid(field, f"has a lone surrogate at {cause.start}, which UTF-8 cannot hold") from None
