import dataclasses
from typing import Any, Literal

from .._wire.channel import Channel
from .._wire.stream import Stream
from ..v1 import execution_pb2


@dataclasses.dataclass
class Seat:
    """Who a handle is to the backend, and by which way its input and acknowledgements travel."""

    channel: Channel
    id: str
    instance_id: str
    owner_key: str
    """Empty for one who is not the owner."""
    owner_epoch: int = 0
    detaching: bool = False
    """The handle has asked to give up its ownership."""
    route: Stream[execution_pb2.Event] | Literal["redialling", "unary"] = "unary"
    """An open Attach call, the time between two of them, or unary calls."""

    @property
    def caller(self) -> dict[str, Any]:
        """The fields that Stream, Ack, WriteInput and Resize share."""
        return {name: getattr(self, name) for name in ("id", "instance_id", "owner_key", "owner_epoch")}
