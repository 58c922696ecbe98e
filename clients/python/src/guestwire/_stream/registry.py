import dataclasses
from typing import Protocol

from .._errors import VMError
from .input import Input
from .pending_confirmation import PendingConfirmation


class OpenStream(Protocol):
    """What `close` and `dispose` use of a `RemoteExecution`."""

    @property
    def started_and_owned(self) -> bool: ...

    async def drained(self) -> None: ...

    def close(self, error: VMError) -> None: ...


@dataclasses.dataclass
class Registry:
    """What `close` and `dispose` must attend to among all the streamed executions of one client."""

    streaming: set[OpenStream] = dataclasses.field(default_factory=set)
    """The executions whose stream is open, or is being reopened."""
    unconfirmed: set[PendingConfirmation] = dataclasses.field(default_factory=set)
    inputs: set[Input] = dataclasses.field(default_factory=set)
    """The input that is still on its way to detached executions.

    The application may close the client right after it has started a detached program. If the input then stopped
    halfway, the program would wait for the rest for ever. So closing waits until this input has been delivered.
    """
