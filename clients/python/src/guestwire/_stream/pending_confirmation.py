import contextlib

from .._errors import GONE, VMError
from .._executions import Executions
from .._records import Record
from .._wire.calls import Rpc
from .._wire.retries import Retries
from ..v1 import process_pb2 as pb
from .handle_context import HandleContext

_GIVE_UP_SECONDS = 3


class PendingConfirmation:
    """Decides when an owner may send Confirm for an execution, after which the backend may drop its record and output.

    That is when the stream has ended and the backend has the last acknowledgement. Under manual acknowledgement, the
    application must also have asked for the exit or the result. This object holds no output, so the client can keep it
    for `dispose` after the application has dropped the handle.
    """

    def __init__(
        self, context: HandleContext, unconfirmed: set["PendingConfirmation"], *, started_here: bool, needs_result: bool
    ) -> None:
        self._context = context
        self._unconfirmed = unconfirmed
        self._started_here = started_here
        self._needs_result = needs_result
        """Under manual acknowledgement, the application has yet to ask for the ending."""
        self._final_bytes: int | None = None
        self._output_settled = False

    def update_record(self, record: Record) -> None:
        if not record.active and self._final_bytes is None:
            self._final_bytes = record.output_bytes

    def open(self) -> None:
        self._unconfirmed.add(self)

    def output_acknowledged(self) -> None:
        """The stream has ended, and the backend has the acknowledgement of its last byte."""
        self._output_settled = True
        self._confirm_if_due()

    def result_taken(self) -> None:
        self._needs_result = False
        self._confirm_if_due()

    def failed(self, error: VMError) -> None:
        """Forgets an execution that is gone or has another owner. After other errors, `dispose` must free it."""
        if error.code in (*GONE, "ALREADY_ATTACHED", "ABORTED"):
            self.forget()

    def forget(self) -> None:
        """This client is no longer the owner."""
        self._unconfirmed.discard(self)

    async def give_up(self) -> None:
        """Frees the output and the ending, read or not, for `dispose`.

        An execution that this client only joined, and that is still running, is left for its next owner.
        """
        context = self._context
        if self not in self._unconfirmed or (self._final_bytes is None and not self._started_here):
            return
        # A failure is ignored. Either the backend is gone, or the execution has another owner, or the backend will free
        # it once it counts as abandoned.
        with contextlib.suppress(VMError):
            if (cursor := self._final_bytes) is None:
                cursor = (await Executions(context.channel, context.instance_id).cancel(context.id)).output_bytes
            if not self._output_settled:
                request = pb.AckRequest(cursor=cursor, **context.caller)
                await context.channel.call(Rpc.ack, request, retries=Retries(context.channel, _GIVE_UP_SECONDS))
            self.output_acknowledged()
            self.result_taken()

    def _confirm_if_due(self) -> None:
        if self._output_settled and not self._needs_result and self in self._unconfirmed:
            self.forget()
            self._context.channel.confirmations.add(self._context.id)
