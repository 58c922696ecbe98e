import dataclasses
from typing import Protocol

from .._errors import VMError
from .claim import Claim
from .input import Input


class OpenStream(Protocol):
    """What `close` and `dispose` use of a `Follower`."""

    @property
    def responsible(self) -> bool: ...

    async def drained(self) -> None: ...

    def close(self, error: VMError) -> None: ...


@dataclasses.dataclass
class Registry:
    """What a client's streams have left for `close` or `dispose` to see to."""

    followers: set[OpenStream] = dataclasses.field(default_factory=set)
    """Those with an open stream."""
    claims: set[Claim] = dataclasses.field(default_factory=set)
    inputs: set[Input] = dataclasses.field(default_factory=set)
    """Input that was given whole to an execution that is detached, and has not all arrived."""
