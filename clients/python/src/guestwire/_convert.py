"""Turns the backend's messages into values, and checks them on the way."""

import re
from datetime import datetime, timedelta, timezone
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from ._errors import VMError, broken, failure, keyword_of, with_facts
from ._records import (
    Defaults,
    ErrorCode,
    Exit,
    Info,
    InputState,
    Output,
    ProcessInfo,
    Record,
    StartFailure,
    TerminalSize,
    Usage,
)
from ._tables import MAX_SIGNAL, SIGNAL_NAMES
from .v1 import errors_pb2, execution_pb2, system_pb2

_QUOTE_OR_FIELD = re.compile(r'"(?:[^"\\]|\\.)*"?|\b[a-z]+(?:_[a-z]+)+\b')
_EPOCH = datetime.fromtimestamp(0, timezone.utc)
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799


def names_of(enum: Any) -> dict[int, Any]:
    """Maps an enum's numbers to its names, in lower case and without their prefix. UNSPECIFIED is left out."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return {number: name.removeprefix(prefix).lower() for name, number in enum.items() if number}


STATUSES = names_of(execution_pb2.Status)
_CAUSES = names_of(execution_pb2.StopCause)
_STREAMS = names_of(execution_pb2.OutputStream)
_CODES = {number: name.upper() for number, name in names_of(errors_pb2.ErrorCode).items()}
_STARTED = names_of(errors_pb2.Started)
_STEPS = names_of(errors_pb2.StartStep)
_TRACKING = names_of(system_pb2.TreeTracking)


def to_record(message: execution_pb2.Execution) -> Record:
    has = message.HasField
    if not (status := _name(STATUSES, message.status)):
        raise broken("its answer has no record, or one with no status")
    if status == "exited" and not has("exit"):
        raise broken("a record says exited and has no exit")
    exit = to_exit(message.exit)
    final = status == "exited" or has("finished_at")
    if status == "exited" and not exit:
        status = "unknown"
    given = message.input if has("input") else None
    return Record(
        id=message.id,
        instance_id=message.instance_id,
        status=status,
        exit=exit,
        cause=_name(_CAUSES, message.cause),
        pid=message.pid if has("pid") else None,
        command=message.command,
        args=tuple(message.args[:]),
        cwd=message.cwd,
        user=message.user,
        env_names=tuple(message.env_names[:]),
        labels=dict(message.labels) if message.labels else {},
        terminal=TerminalSize(message.terminal.cols, message.terminal.rows) if has("terminal") else None,
        created_at=to_time(message.created_at) if has("created_at") else None,
        finished_at=to_time(message.finished_at) if has("finished_at") else None,
        usage=_to_usage(message.usage) if has("usage") else None,
        output_bytes=message.output_bytes,
        retained_from=message.retained_from,
        acknowledged=message.acknowledged,
        exit_cursor=message.exit_cursor if has("exit_cursor") else None,
        truncated=message.truncated,
        output_left_open=message.output_left_open,
        filter_left_running=message.filter_left_running,
        attached=message.attached,
        owner_epoch=message.owner_epoch,
        input=None if given is None else InputState(given.offset, given.ended, given.closed),
        killed=tuple([ProcessInfo(each.pid, each.name) for each in message.killed[:]]),
        survivors=tuple([ProcessInfo(each.pid, each.name) for each in message.survivors[:]]),
        has_survivors=message.has_survivors,
        failure=_to_failure(message.failure) if has("failure") else None,
        shortened=message.shortened,
        name=message.name or None,
        session=message.session or None,
        _final=final and status == "unknown",
    )


def to_exit(message: execution_pb2.Exit) -> Exit | None:
    """Returns None if there is no exit, or if its kind is one that only a newer backend knows."""
    if not (message.HasField("code") or message.HasField("signal")):
        return None
    if message.HasField("code") and message.code <= 255:
        return Exit(message.code)
    number = message.signal.number
    if 1 <= number <= MAX_SIGNAL:
        return Exit(None, number, SIGNAL_NAMES.get(number), message.signal.core_dumped)
    raise broken("an exit is neither a code from 0 to 255 nor a signal from 1 to 64")


def to_time(time: Timestamp) -> datetime:
    """Converts a time, clamping it to the range of `datetime`, since a file's time can lie outside that."""
    seconds = min(max(time.seconds + time.nanos / 1e9, _FIRST_SECOND), _LAST_SECOND)
    return _EPOCH + timedelta(seconds=seconds)


def to_output(message: execution_pb2.Output | execution_pb2.Gap, cursor: int) -> Output:
    """Converts an event, and checks that it begins at `cursor`, so that lost or repeated bytes cannot go unnoticed."""
    if isinstance(message, execution_pb2.Gap):
        event = Output("gap", b"", message.cursor, message.bytes, message.size_unknown)
    elif message.stream and (data := message.data):
        # A newer backend's stream goes to stderr, where it is seen and cannot corrupt what a caller parses.
        event = Output(_STREAMS.get(message.stream, "stderr"), data, message.cursor)
    else:
        raise broken("it sent output with no bytes, or of no stream")
    start = event.cursor - event.missing_bytes - len(event.data)
    if start != cursor:
        raise broken(f"it sent output from cursor {start} when {cursor} was next")
    return event


def to_error(message: str, detail: errors_pb2.ErrorDetail, fallback: ErrorCode) -> VMError:
    texts = ("execution_id", "field", "limit", "errno", "path", "capability")
    return failure(
        _CODES.get(detail.code, fallback),
        _respell(message, detail.field),
        started=_name(_STARTED, detail.started),
        step=_STEPS.get(detail.step),
        limit_value=detail.limit_value if detail.HasField("limit_value") else None,
        **{name: getattr(detail, name) or None for name in texts},
    )


def error_of_no_exit(record: Record) -> VMError:
    """Builds the error that explains why a final record has no exit."""
    if failed := record.failure:
        return with_facts(VMError(failed.code, failed.message, failed.detail), execution_id=record.id)
    if record.status == "interrupted":
        message = f"the agent ended while {record.id} was running, so how it ended is unknown; it was not run again"
        return failure("INTERRUPTED", message, execution_id=record.id, started="yes")
    if record.status == "unknown":
        message = f"{record.id} ended in a way that this client does not know: upgrade it; it was not run again"
        return failure("INTERRUPTED", message, execution_id=record.id, started="yes")
    code: ErrorCode = "TIMED_OUT" if record.status == "timed_out" else "ABORTED"
    return failure(code, f"{record.id} was stopped and has no exit", execution_id=record.id)


def to_info(message: system_pb2.InfoResponse) -> Info:
    return Info(
        name=message.name,
        version=message.version,
        protocol_revision=message.protocol_revision,
        instance_id=message.instance_id,
        capabilities=frozenset(message.capabilities),
        limits={field.name: getattr(message.limits, field.name) for field in system_pb2.Limits.DESCRIPTOR.fields},
        tree_tracking=_TRACKING.get(message.tree_tracking),
        defaults=to_defaults(message.defaults),
        kernel_release=message.kernel_release,
        machine=message.machine,
        first_instance_id=message.first_instance_id,
    )


def to_defaults(message: system_pb2.Defaults) -> Defaults:
    expires_at = to_time(message.expires_at) if message.HasField("expires_at") else None
    return Defaults(tuple(message.env_names), message.user, message.workspace, expires_at)


def _respell(message: str, field: str) -> str:
    """Rewrites a backend's message to use this client's keywords instead of the schema's field names.

    Quoted text is left alone. A note is added if the message's numbers are milliseconds, since callers give seconds.
    """
    if not field:
        return message
    respelled = _QUOTE_OR_FIELD.sub(lambda found: keyword_of(found[0]), message)
    if keyword_of(field) != field and respelled.startswith(f"{field} "):
        respelled = keyword_of(field) + respelled[len(field) :]
    lacks_unit = field.endswith("_ms") and respelled != message and " ms" not in message
    return f"{respelled} (in milliseconds)" if lacks_unit else respelled


def _name(names: dict[int, Any], number: int) -> Any:
    """None for UNSPECIFIED, and "unknown" for a value from a newer backend."""
    return names.get(number, "unknown") if number else None


def _to_usage(usage: execution_pb2.Usage) -> Usage:
    peak = usage.peak_memory_bytes if usage.HasField("peak_memory_bytes") else None
    return Usage(usage.wall_ms, usage.user_cpu_ms, usage.system_cpu_ms, peak)


def _to_failure(message: execution_pb2.StartFailure) -> StartFailure:
    error = to_error(message.message, message.detail, "START_FAILED")
    return StartFailure(error.code, error.message, error.detail)
