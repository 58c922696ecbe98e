import math
from abc import ABC, abstractmethod
from typing import Any, Protocol

from .._errors import VMError
from .._tasks import Notifier
from .exchange import Exchange


class WireOwner(Protocol):
    """The members that a wire needs from its `Session`, where each is documented."""

    exchanges: dict[int, Exchange]
    failure: VMError | None
    greeted: bool
    retired: bool
    changes: Notifier

    def on_greeting(self) -> None: ...

    def remove(self, exchange: Exchange) -> None: ...

    def retire(self) -> None: ...

    def flush(self) -> None: ...


class Wire(ABC):
    """A wire protocol: frames or HTTP/2. It encodes and decodes calls for its session, and does no I/O."""

    ping_after = math.inf
    """Seconds of silence after which a connection with calls is pinged, if that is less than a quarter of the limit."""

    @property
    @abstractmethod
    def max_calls(self) -> int:
        """How many calls the session may have open now."""

    @property
    def congested(self) -> bool:
        """True if cancelled calls still count against the peer's limit, so that a new connection would serve better."""
        return False

    @abstractmethod
    def receive(self, data: memoryview) -> int:
        """Decodes `data`, and returns how many bytes it used. The rest is passed again later. Raises VMError."""

    @abstractmethod
    def take_output(self) -> bytes:
        """Returns the bytes that the other methods have queued for the socket."""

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
