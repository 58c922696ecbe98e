"""Turns the client's values into those of the line protocol."""

import base64
import hashlib
import re
from typing import Any

from guestwire import CommandError, Exit, Record, Result, VMError

Json = dict[str, Any]

_HEAD_BYTES = 4096
_FACTS = ("execution_id", "started", "field", "limit", "limit_value", "step", "errno", "path", "capability")


class Digest:
    """Summarises a stream of any size by its length, its SHA-256 and its first bytes."""

    def __init__(self) -> None:
        self._hash, self._head, self._size = hashlib.sha256(), b"", 0

    def add(self, data: bytes) -> "Digest":
        self._head += data[: _HEAD_BYTES - len(self._head)]
        self._hash.update(data)
        self._size += len(data)
        return self

    def json(self) -> Json:
        return {"size": self._size, "sha256": self._hash.hexdigest(), "head": encode(self._head)}


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def camel_case(name: str) -> str:
    return re.sub("_(.)", lambda letter: letter[1].upper(), name)


def describe_exit(exit: Exit) -> Json:
    return {"code": exit.code} if exit.signal is None else {"signal": exit.signal, "name": exit.signal_name}


def describe_record(record: Record) -> Json:
    exit = describe_exit(record.exit) if record.exit else None
    return {
        "id": record.id,
        "status": record.status,
        "exit": exit,
        "cause": record.cause,
        "shortened": record.shortened,
        "name": record.name,
        "session": record.session,
    }


def describe_result(result: Result) -> Json:
    streams = {"stdout": Digest().add(result.stdout).json(), "stderr": Digest().add(result.stderr).json()}
    return {**streams, "truncated": result.truncated, "record": describe_record(result.record)}


def describe_error(error: Exception) -> Json:
    if isinstance(error, CommandError):
        return {"code": error.code, "message": str(error), "detail": {}, "result": describe_result(error.result)}
    if not isinstance(error, VMError):
        return {"message": repr(error)}
    facts = {camel_case(name): getattr(error.detail, name) for name in _FACTS}
    detail = {name: value for name, value in facts.items() if value is not None}
    result = {"result": describe_result(error.detail.result)} if error.detail.result else {}
    return {"code": error.code, "message": error.message, "detail": detail, **result}
