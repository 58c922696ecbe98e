"""Turns the names of the line protocol, which are TypeScript's, into Python's."""

import math
import re
from typing import Any

from describe import Json


def keywords(fields: Json) -> Json:
    """Fields as the client's keyword arguments: `timeoutMs` becomes `timeout`, in seconds."""
    return dict(_keyword(name, value) for name, value in fields.items())


def snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _keyword(name: str, value: Any) -> tuple[str, Any]:
    if name == "noTimeout":
        return "timeout", math.inf if value else None
    return (snake_case(name[:-2]), value / 1000) if name.endswith("Ms") else (snake_case(name), value)
