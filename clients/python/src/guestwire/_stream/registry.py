from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .claim import Claim
    from .follower import Follower
    from .input import Input


@dataclasses.dataclass
class Registry:
    """What a client's streams have left for `close` or `dispose` to see to."""

    followers: set[Follower] = dataclasses.field(default_factory=set)
    """Those with an open stream."""
    claims: set[Claim] = dataclasses.field(default_factory=set)
    inputs: set[Input] = dataclasses.field(default_factory=set)
    """Input that was given whole to an execution that is detached, and has not all arrived."""
