import dataclasses
import functools
from typing import Any

from ..v1 import options_pb2


@dataclasses.dataclass(frozen=True, slots=True)
class MethodRules:
    """What the schema's options say of a method."""

    capability: str
    """What a backend must declare to serve it. Empty if every backend does."""
    repeatable: bool
    """It may be sent again after a lost connection. This client always sets the key that the schema asks for."""


@functools.cache
def rules_of(service: str, method: str) -> MethodRules:
    schema: Any = options_pb2.DESCRIPTOR.pool
    options = schema.FindServiceByName(service).methods_by_name[method].GetOptions()
    repeatable = options.Extensions[options_pb2.repeat] in (options_pb2.REPEAT_SAFE, options_pb2.REPEAT_WITH_KEY)
    return MethodRules(options.Extensions[options_pb2.capability], repeatable)
