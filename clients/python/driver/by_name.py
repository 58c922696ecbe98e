"""Reaches any method of the client by its TypeScript name."""

import base64
import dataclasses
import inspect
import re
from collections.abc import AsyncIterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from describe import Digest, Json, camel_case, describe_record, describe_result
from spelling import keywords, snake_case

from guestwire import Record, Result

_RENAMED = {"execShell": "shell", "execScript": "script"}


class NoSuchMethodError(Exception):
    pass


async def call_by_name(subject: object, method: str, args: Sequence[Any], options: Json) -> Any:
    name = _RENAMED.get(method) or snake_case(method)
    if not hasattr(subject, name):
        raise NoSuchMethodError
    member = getattr(subject, name)
    if not callable(member):
        return member
    given, named = [_from_line(each) for each in args], keywords(options)
    # TypeScript gives a program and its options in one object.
    if given and isinstance(given[-1], dict):
        named |= keywords(given.pop())
    if "command" in named:
        given.append([named.pop("command"), *named.pop("args", ())])
    if named.pop("lossy", False):
        named["errors"] = "replace"
    value = member(*given, **{name: _from_line(each) for name, each in named.items()})
    return await value if inspect.isawaitable(value) else value


async def to_line(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, str):
        # Python escapes the bytes of a name that are not UTF-8, where TypeScript shows U+FFFD.
        return value.encode(errors="surrogateescape").decode(errors="replace")
    if isinstance(value, bytes):
        return Digest().add(value).json()
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Result):
        return describe_result(value)
    if isinstance(value, Record):
        return describe_record(value)
    if isinstance(value, Mapping):
        return {name: await to_line(each) for name, each in value.items()}
    if isinstance(value, list | tuple | frozenset):
        return [await to_line(each) for each in value]
    if isinstance(value, AsyncIterable):
        return [await to_line(each) async for each in value]
    names = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else vars(value)
    return {camel_case(name): await to_line(getattr(value, name)) for name in names if not name.startswith("_")}


def _from_line(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"base64"}:
        return base64.b64decode(value["base64"])
    if isinstance(value, dict) and value.keys() == {"pattern"}:
        return re.compile(value["pattern"])
    return value
