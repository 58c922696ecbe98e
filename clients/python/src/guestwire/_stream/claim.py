import contextlib

from .._errors import GONE, VMError
from .._executions import Executions
from .._records import Record
from .._wire.calls import Rpc
from .._wire.retries import Retries
from ..v1 import process_pb2 as pb
from .seat import Seat

_GIVE_UP_SECONDS = 3


class Claim:
    """What the backend keeps for the owner of a stream: unacknowledged output, and the ending until it is confirmed.

    It holds no output itself, so the client can remember it for `dispose` after the caller has dropped the handle.
    """

    def __init__(self, seat: Seat, open_claims: set["Claim"], *, started_here: bool, needs_result: bool) -> None:
        self._seat = seat
        self._open_claims = open_claims
        self._started_here = started_here
        self._needs_result = needs_result
        """With manual acks, the ending has arrived only once the caller has asked for it."""
        self._final_bytes: int | None = None
        self._output_settled = False

    def learn(self, record: Record) -> None:
        if not record.active and self._final_bytes is None:
            self._final_bytes = record.output_bytes

    def open(self) -> None:
        self._open_claims.add(self)

    def output_acknowledged(self) -> None:
        """The stream has ended, and the backend has the acknowledgement of its last byte."""
        self._output_settled = True
        self._confirm_if_due()

    def result_taken(self) -> None:
        self._needs_result = False
        self._confirm_if_due()

    def failed(self, error: VMError) -> None:
        """After other errors, such as a lost connection, the backend may still be keeping something."""
        if error.code in (*GONE, "ALREADY_ATTACHED", "ABORTED"):
            self.forget()

    def forget(self) -> None:
        """This client is no longer the owner."""
        self._open_claims.discard(self)

    async def give_up(self) -> None:
        """Frees what is kept, read or not. One that was only joined and still runs is left for its next owner."""
        seat = self._seat
        if self not in self._open_claims or (self._final_bytes is None and not self._started_here):
            return
        # After a failure the backend is gone, has another owner, or frees it all at abandonment.
        with contextlib.suppress(VMError):
            if (cursor := self._final_bytes) is None:
                cursor = (await Executions(seat.channel, seat.instance_id).cancel(seat.id)).output_bytes
            if not self._output_settled:
                request = pb.AckRequest(cursor=cursor, **seat.caller)
                await seat.channel.call(Rpc.ack, request, retries=Retries(seat.channel, _GIVE_UP_SECONDS))
            self.output_acknowledged()
            self.result_taken()

    def _confirm_if_due(self) -> None:
        if self._output_settled and not self._needs_result and self in self._open_claims:
            self.forget()
            self._seat.channel.confirmations.add(self._seat.id)
