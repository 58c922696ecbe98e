import math
from abc import ABC, abstractmethod
from typing import Any, Protocol

from .._errors import VMError
from .._tasks import Changes
from .exchange import Exchange


class WireOwner(Protocol):
    """What a wire uses of the connection that it encodes, which is a `Session`. That class explains each member."""

    exchanges: dict[int, Exchange]
    failure: VMError | None
    greeted: bool
    retired: bool
    changes: Changes

    def on_greeting(self) -> None: ...

    def remove(self, exchange: Exchange) -> None: ...

    def retire(self) -> None: ...

    def flush(self) -> None: ...


class Wire(ABC):
    """How a session's calls become bytes: frames or HTTP/2. It does no I/O, and tells its session what has arrived."""

    ping_after = math.inf
    """A connection with calls that has been quiet for these seconds, or a quarter of its silence limit, is pinged."""

    @property
    @abstractmethod
    def max_calls(self) -> int:
        """How many calls the session may have open now."""

    @property
    def congested(self) -> bool:
        """Calls that were given up still count against the peer's limit, so a new connection would have more room."""
        return False

    @abstractmethod
    def receive(self, data: memoryview) -> int:
        """Returns how many bytes it has used. The rest is given again with the next read. Raises VMError."""

    @abstractmethod
    def take_output(self) -> bytes:
        """What the other methods have queued for the socket."""

    @abstractmethod
    def open(self, head: Any) -> int:
        """Begins a call and returns its number. `head` is an Open for frames, and a list of headers for HTTP/2."""

    @abstractmethod
    def frame_room(self, number: int) -> int:
        """How many bytes of a request may go into its next frame."""

    @abstractmethod
    def send(self, number: int, pieces: list[memoryview], *, end: bool) -> None: ...

    @abstractmethod
    def grant(self, number: int, more_bytes: int) -> None:
        """Allows the peer to send more of a response."""

    @abstractmethod
    def reset(self, number: int) -> None: ...

    @abstractmethod
    def ping(self) -> None: ...

    def closed(self) -> None:  # noqa: B027 (HTTP/2 has nothing to do)
        """The connection has ended."""
