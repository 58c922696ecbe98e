from collections.abc import Callable
from typing import Any, TypeVar, cast

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message

from .._errors import broken, invalid, keyword_of

M = TypeVar("M", bound=Message)

MAX_RECORD_BYTES = 8 << 20
"""The most that a message may hold beside its data: a record with the largest arguments, environment and process lists.
"""

# Two bytes on the wire can decode to an empty record, which takes hundreds of bytes in memory. So a limit on the size
# of a message is not enough, and its fields are counted too.
_MAX_DECODED_FIELDS = 1_000_000
_ALWAYS_SAFE_BYTES = 128 << 10
_VARINT, _FIXED64, _LENGTH_DELIMITED, _FIXED32 = 0, 1, 2, 5


def build(kind: Callable[..., M], **fields: Any) -> M:
    """Makes a message of a caller's values. Protobuf would refuse a wrong one without naming it."""
    try:
        return kind(**fields)
    except (TypeError, ValueError, AttributeError, OverflowError):
        for name, value in fields.items():
            try:
                kind(**{name: value})
            except (TypeError, ValueError, AttributeError, OverflowError) as cause:
                raise invalid(keyword_of(name), f"has a value of the wrong type or range ({cause})") from cause
        raise


class GuardedCodec:
    """Binary protobuf for the Connect runtime, with a bound on what a message may decode to."""

    def name(self) -> str:
        return "proto"

    def encode(self, message: Message) -> bytes:
        return message.SerializeToString()

    def decode(self, data: bytes | bytearray, message_class: type[M]) -> M:
        return decode(message_class, data)


def decode(kind: type[M], data: bytes | bytearray) -> M:
    try:
        if len(data) > _ALWAYS_SAFE_BYTES:
            _spend_fields(kind.DESCRIPTOR, data, 0, len(data), _MAX_DECODED_FIELDS)
        # Protobuf takes any buffer, though its type stubs ask for bytes.
        return kind.FromString(cast(bytes, data))
    except (DecodeError, ValueError, IndexError) as cause:
        raise broken(f"its {kind.__name__} cannot be read ({cause})") from cause


def _spend_fields(schema: Descriptor | Any, data: bytes | bytearray, at: int, end: int, budget: int) -> int:
    """Returns what is left of `budget` after the fields that decoding would make."""
    budget -= len(schema.fields)
    while at < end and budget >= 0:
        budget -= 1
        tag, at = _varint(data, at)
        wire_type = tag & 7
        if wire_type == _VARINT:
            _, at = _varint(data, at)
        elif wire_type == _LENGTH_DELIMITED:
            length, at = _varint(data, at)
            field = schema.fields_by_number.get(tag >> 3 & 0x1FFF_FFFF)
            if field and field.message_type:
                budget = _spend_fields(field.message_type, data, at, min(at + length, end), budget)
            at += length
        elif wire_type in (_FIXED64, _FIXED32):
            at += 8 if wire_type == _FIXED64 else 4
        else:
            raise ValueError(f"it has the wire type {wire_type}")
    if budget < 0:
        raise ValueError(f"it has over {_MAX_DECODED_FIELDS} fields")
    return budget


def _varint(data: bytes | bytearray, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise ValueError("a number has no end")
