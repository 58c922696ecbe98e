import dataclasses
from typing import Any, Literal

from .._wire.channel import Channel
from .._wire.stream import Stream
from ..v1 import execution_pb2


@dataclasses.dataclass
class HandleContext:
    """What the parts of one handle share: how it names itself to the backend, and how its input and acks travel."""

    channel: Channel
    id: str
    instance_id: str
    owner_key: str
    """Empty unless this handle is the owner."""
    owner_epoch: int = 0
    detaching: bool = False
    """The handle has asked to give up its ownership."""
    route: Stream[execution_pb2.Event] | Literal["redialling", "unary"] = "unary"
    """Messages go on this open Attach call, wait while a lost one is being reopened, or go as unary calls."""

    @property
    def caller(self) -> dict[str, Any]:
        """The fields that Stream, Ack, WriteInput and Resize share."""
        return {name: getattr(self, name) for name in ("id", "instance_id", "owner_key", "owner_epoch")}
