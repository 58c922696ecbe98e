import asyncio

from .._errors import VMError
from .._wire.calls import Rpc
from ..v1 import process_pb2 as pb
from .claim import Claim
from .seat import Seat

# Short of memory the window may be far smaller than the backend's limit says, so no batch waits for long.
_BATCH_SECONDS = 0.004
_MAX_BATCH_BYTES = 512 << 10


class Acks:
    """Sends an owner's acknowledgements, which are cumulative, in batches."""

    def __init__(self, seat: Seat, claim: Claim) -> None:
        self.cursor = 0
        """All that the client is ready to acknowledge."""
        self._seat = seat
        self._claim = claim
        self._end: int | None = None
        """The cursor at which the stream ended, once it has."""
        self._batch_bytes = min(seat.channel.limit("window_bytes") // 4, _MAX_BATCH_BYTES)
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
        """Takes the backend's word for what it has got, and sends the rest again."""
        self._sent = acknowledged
        self._flush()

    def finish(self, acknowledged: int, end: int | None = None) -> None:
        """The stream is over: what it carried last may be lost, and whatever follows goes at once."""
        self._last = True
        self._end = self._end if end is None else end
        self.resend(acknowledged)
        self._report_end()

    def _report_end(self) -> None:
        if self._end is not None and self._sent >= self._end:
            self._claim.output_acknowledged()

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        seat = self._seat
        if self.cursor <= self._sent or not seat.owner_key:
            return
        if not isinstance(seat.route, str):
            self._sent = self.cursor
            seat.route.send(pb.AttachRequest(ack=pb.AckRequest(cursor=self.cursor)))
        elif seat.route == "unary" and not self._calling:
            self._calling = True
            seat.channel.linger(self._call())

    async def _call(self) -> None:
        # A failure is not reported from here: the stream meets the same one.
        seat = self._seat
        try:
            while self.cursor > self._sent and seat.owner_key:
                request = pb.AckRequest(cursor=self.cursor, **seat.caller)
                await seat.channel.call(Rpc.ack, request)
                self._sent = max(self._sent, request.cursor)
            self._report_end()
        except VMError as error:
            self._claim.failed(error)
        finally:
            self._calling = False
