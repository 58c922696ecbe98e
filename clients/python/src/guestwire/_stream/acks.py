import asyncio

from .._errors import VMError
from .._wire.calls import Rpc
from ..v1 import process_pb2 as pb
from .handle_context import HandleContext
from .pending_confirmation import PendingConfirmation

# Acknowledgements are batched, but only for a moment. A backend that is short of memory may use a far smaller window
# than its limit says, and the program would then block until the batch left.
_BATCH_SECONDS = 0.004
_MAX_BATCH_BYTES = 512 << 10


class Acks:
    """Sends an owner's acknowledgements, which are cumulative, in batches."""

    def __init__(self, context: HandleContext, confirmation: PendingConfirmation) -> None:
        self.cursor = 0
        """The client is ready to acknowledge the log up to here."""
        self._context = context
        self._confirmation = confirmation
        self._end: int | None = None
        """The cursor at which the stream ended, once it has."""
        self._batch_bytes = min(context.channel.limit("window_bytes") // 4, _MAX_BATCH_BYTES)
        self._sent = 0
        self._timer: asyncio.TimerHandle | None = None
        self._calling = self._last = False

    def advance(self, cursor: int) -> None:
        if cursor <= self.cursor:
            return
        self.cursor = cursor
        if self._last or cursor - self._sent >= self._batch_bytes:
            self._flush()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._flush)

    def resend(self, acknowledged: int) -> None:
        """A record has said that the backend has the acknowledgements up to here. Any later one is sent again."""
        self._sent = acknowledged
        self._flush()

    def finish(self, acknowledged: int, end: int | None = None) -> None:
        """The stream is over, so its last acknowledgements may be lost. Sends them again, and stops batching."""
        self._last = True
        self._end = self._end if end is None else end
        self.resend(acknowledged)
        self._report_end()

    def _report_end(self) -> None:
        if self._end is not None and self._sent >= self._end:
            self._confirmation.output_acknowledged()

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        context = self._context
        if self.cursor <= self._sent or not context.owner_key:
            return
        if not isinstance(context.route, str):
            self._sent = self.cursor
            context.route.send(pb.AttachRequest(ack=pb.AckRequest(cursor=self.cursor)))
        elif context.route == "unary" and not self._calling:
            self._calling = True
            context.channel.linger(self._call())

    async def _call(self) -> None:
        # A failure is not reported from here, because the stream fails for the same reason and reports that.
        context = self._context
        try:
            while self.cursor > self._sent and context.owner_key:
                request = pb.AckRequest(cursor=self.cursor, **context.caller)
                await context.channel.call(Rpc.ack, request)
                self._sent = max(self._sent, request.cursor)
            self._report_end()
        except VMError as error:
            self._confirmation.failed(error)
        finally:
            self._calling = False
