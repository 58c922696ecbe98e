"""The client's side of one streamed execution.

It holds what must outlive any one connection: the unread output, the input that the backend has not accepted, and the
newest record. An `EventStream` reads the backend's events and hands them to this class, and a handle is a thin layer
over it. docs/traces.md describes the algorithm.

An owner keeps a stream open from the start to the end, and always reads it. To slow the program down, the owner holds
back its acknowledgements, so that the backend's window fills. An observer acknowledges nothing. Its stream is opened
only when the application asks for output, and is paused while too much of that is unread. Whenever no stream is being
read, the ending is fetched with Wait.
"""

import asyncio
import contextlib
from typing import Literal

from .._convert import error_of_no_exit, to_exit, to_record
from .._errors import VMError, broken, failure, invalid, with_facts
from .._executions import Executions
from .._records import Exit, Output, Record
from .._starts import Start
from .._tasks import Notifier, background
from .._wire.calls import Rpc
from .._wire.recovery import log
from .._wire.retries import Retries
from .._wire.stream import Stream
from ..v1 import execution_pb2
from ..v1 import process_pb2 as pb
from .acks import Acks
from .event_stream import EventStream
from .handle_context import HandleContext
from .input import Input
from .output import FULL_BYTES, Buffers, StreamName
from .pending_confirmation import PendingConfirmation
from .registry import Registry

# An owner may hold this much on top of the backend's window: a full buffer for each of the two streams, and the output
# that the program's pipes still held when it exited.
_OWNER_SLACK_BYTES = 4 * FULL_BYTES


class RemoteExecution:
    record: Record
    """The newest record. It is set before any handle is made."""

    def __init__(
        self,
        context: HandleContext,
        registry: Registry,
        *,
        cursor: int,
        resumes: bool,
        manual_ack: bool,
        start: Start | None,
    ) -> None:
        self.context = context
        self.input = Input(context)
        self.output = Buffers(self._update_flow_control)
        self.exit: Exit | None = None
        self._registry = registry
        self._start = start
        self._manual_ack = manual_ack
        self._events = EventStream(context, self.input, self, cursor=cursor, resumes=resumes)
        self._confirmation = PendingConfirmation(
            context, registry.unconfirmed, started_here=start is not None, needs_result=manual_ack
        )
        self._acks = Acks(context, self._confirmation)
        self._max_held_bytes = (
            context.channel.limit("window_bytes") + _OWNER_SLACK_BYTES if context.owner_key else 2 * FULL_BYTES
        )
        self._streaming: asyncio.Task[None] | None = None
        """The task that keeps a stream open across lost connections."""
        self._polling: asyncio.Task[None] | None = None
        """The task that fetches the ending with Wait, while no stream is being read."""
        self._known = self._paused = False
        self._error: VMError | None = None
        self._changes = Notifier()

    @property
    def started_and_owned(self) -> bool:
        """This handle started the execution and still owns it."""
        return bool(self.context.owner_key and self._start)

    @property
    def has_record(self) -> bool:
        return self._known

    @property
    def calls(self) -> Executions:
        return Executions(self.context.channel, self.context.instance_id)

    async def open(self, start: pb.SpawnRequest | None = None, *, takeover: bool = False) -> None:
        """Opens the stream, with a start if one is given, and returns at its first record."""
        self._start_streaming(start, takeover)
        try:
            while not self._known:
                if self._error:
                    raise self._error
                await self._changes.wait()
        except asyncio.CancelledError:
            self.close(VMError("ABORTED", "the call was cancelled"))
            raise

    def use_record(self, message: execution_pb2.Execution) -> None:
        """Takes the first record from a unary call, for a handle that opens no stream yet."""
        record = self._check_record(message)
        self.input.restart(message)
        self.update_record(record)

    def update_record(self, record: Record) -> None:
        # Answers may overtake each other, and a final record must not be replaced by an older, active one.
        if self._known and not self.record.active and record.active:
            return
        self.record, self._known = record, True
        self.exit = self.exit or record.exit
        self._confirmation.update_record(record)
        if not record.active:
            self._stop_polling()
            if self._start:
                self._start.ended(record)
        self._changes.notify()

    async def take(self, stream: StreamName | None) -> Output | None:
        """Waits for the next event of one stream, or of both in log order. Returns None at the end of the output."""
        while not (event := self.output.take(stream)):
            if not self._streaming:
                self._start_streaming()
            await self.output.changes.wait()
        return None if isinstance(event, str) else event

    async def wait_for(self, goal: Literal["exit", "result"]) -> None:
        while self.record.active and not (goal == "exit" and self.exit):
            if self._error:
                raise with_facts(self._error)
            if self.context.channel.has("records"):
                if not self._polling and (self._paused or not self._streaming):
                    self._polling = background(self._poll_ending())
            elif not self._streaming and not self.output.ended:
                self._start_streaming()
            await self._changes.wait()

    async def drained(self) -> None:
        """Returns once no stream is open."""
        while self._streaming:
            await self._changes.wait()

    def acknowledge(self, cursor: int) -> None:
        last = max(self._events.received, self.output.screen_cursor)
        if not isinstance(cursor, int) or not 0 <= cursor <= last:
            raise invalid("cursor", f"is {cursor!r}: give an event's cursor, from 0 to {last}")
        self._acks.advance(cursor)

    def result_taken(self) -> None:
        """The application has been given the exit or the final record."""
        self._confirmation.result_taken()

    def discard(self) -> None:
        """Drops the output and confirms the ending unasked, because the application will never get a handle for this
        execution.
        """
        self._manual_ack = False
        self.output.drop("stdout", "stderr")
        self._confirmation.result_taken()

    def give_input(self, data: bytes) -> None:
        """Sends all of the input, and its end. A repeated start may find that some of it is there already."""
        self.input.queue(data[self.record.input.offset if self.record.input else 0 :], end=True)

    def finish_input_unattended(self) -> None:
        """Sends the rest of an input that has been ended, in the background. Closing the client waits for that."""
        inputs, input = self._registry.inputs, self.input

        async def send() -> None:
            try:
                await input.end()
            except VMError as error:
                if error.detail.errno != "EPIPE":
                    log.warning("%s did not get all of its input: %r", self.context.id, error)
            finally:
                inputs.discard(input)

        inputs.add(input)
        background(send())

    async def detach(self) -> None:
        context = self.context
        # The stream is stopped first. If it were reopened after the detach, the backend would refuse it for its old
        # epoch.
        self._stop_streaming()
        self.output.end()
        await self.input.flush()
        if self.input.unfinished:
            self.finish_input_unattended()
        else:
            self.input.fail(
                failure("INVALID_STATE", f"this handle of {context.id} was detached", execution_id=context.id)
            )
        if context.owner_key:
            context.detaching = True
            request = pb.AckRequest(cursor=self._acks.cursor, detach=True, **context.caller)
            await context.channel.call(Rpc.ack, request)
        context.owner_key, context.owner_epoch = "", 0
        self._confirmation.forget()
        if self._start:
            self._start.forget()

    def close(self, error: VMError) -> None:
        """Ends everything with `error`, after sending the acknowledgements that are due."""
        self._error = self._error or error
        self._stop_streaming()
        self._stop_polling()
        if self._known:
            self._acks.finish(self.record.acknowledged)
        self.output.end(error)
        if self.input not in self._registry.inputs:
            self.input.fail(error)

    # The next methods are the `EventSink`, which the event stream calls.

    def on_first_record(
        self, message: execution_pb2.Execution, input_before: int, attach: Stream[execution_pb2.Event] | None
    ) -> None:
        """Takes the record with which a stream begins, and sends again the input and acknowledgements that it lacks.

        `input_before` is how much input the backend was known to have when the stream was opened. `attach` is the
        stream, if it can also carry input and acknowledgements.
        """
        record = self._check_record(message)
        given = record.input
        if record.active and given and not given.closed and given.offset + given.ended < input_before:
            problem = f"the guest has forgotten input that {record.id} was given; was it restored from a snapshot?"
            raise failure("INTERRUPTED", problem, execution_id=record.id, started="yes")
        if self.context.owner_key:
            self.context.owner_epoch = self.context.owner_epoch or record.owner_epoch
            self._confirmation.open()
        self.context.route = "unary" if attach is None else attach
        self.input.restart(message)
        self._acks.resend(record.acknowledged)
        self.update_record(record)
        self._update_flow_control()

    def on_output(self, output: Output) -> None:
        if output.stream == "stderr" and self.record.terminal:
            # Output of a stream that only a newer backend knows arrives as stderr. A terminal has no stderr, so its
            # reader gets a gap.
            output = Output("gap", b"", output.cursor, len(output.data))
        self.output.push(output)
        self._update_flow_control()

    async def wait_for_room(self) -> None:
        while self.output.held_bytes > self._max_held_bytes:
            if not self._paused:
                self._paused = True
                self._changes.notify()
            await self._changes.wait()
        self._paused = False

    def on_exit(self, message: execution_pb2.Exit) -> None:
        self.exit = to_exit(message) or self.exit
        self._changes.notify()

    def on_end(self, message: execution_pb2.Execution) -> None:
        record = self._check_record(message)
        if record.active:
            raise broken(f"its stream ended while the status was {record.status}")
        if record.output_bytes > self._events.received:
            raise broken(f"its stream ended at cursor {self._events.received} of {record.output_bytes}")
        self._streaming_ended()
        if message.HasField("input"):
            message.input.closed = True
            self.input.update(message.input)
        self.input.closed_by_program()
        if not self._manual_ack:
            self._acks.cursor = self._events.received
        self._acks.finish(record.acknowledged, self._events.received)
        self.output.end(error_of_no_exit(record) if record.status == "interrupted" else None)
        self.update_record(record)

    def on_stream_lost(self) -> None:
        self._stream_closed("redialling")

    def _start_streaming(self, start: pb.SpawnRequest | None = None, takeover: bool = False) -> None:
        self._streaming = background(self._stream_events(start, takeover))
        self._streaming.add_done_callback(self._streaming_done)
        self._registry.streaming.add(self)

    def _streaming_done(self, task: asyncio.Task[None]) -> None:
        """Fails the readers if the streaming task has died, as every task does when its event loop shuts down."""
        if task is self._streaming:
            error = failure("ABORTED", f"the task that follows {self.context.id} ended", execution_id=self.context.id)
            error.__cause__ = None if task.cancelled() else task.exception()
            self.close(error)

    async def _stream_events(self, start: pb.SpawnRequest | None, takeover: bool) -> None:
        retries = self._start.retries if start is not None and self._start else Retries(self.context.channel)
        try:
            await self._events.run(start, takeover, retries)
        except VMError as error:
            await self._failed(error)

    async def _failed(self, error: VMError) -> None:
        if self._known:
            # An agent that has restarted has lost the output, but may have kept the record. Its status tells more than
            # the error.
            if error.code == "INTERRUPTED":
                with contextlib.suppress(VMError):
                    self.update_record(await self.calls.get(self.context.id))
            if not error.detail.execution_id:
                error = with_facts(error, execution_id=self.context.id, started="yes")
        # No further acknowledgement is sent, since the backend is gone or the execution has another owner.
        self._acks.cursor = 0
        self._confirmation.failed(error)
        self._streaming_ended()
        self.close(error)

    async def _poll_ending(self) -> None:
        try:
            record = await self.calls.wait(self.context.id, until_exit=not self.exit)
            self._polling = None
            self.update_record(record)
        except VMError as error:
            self._polling, self._error = None, error
            self._changes.notify()

    def _check_record(self, message: execution_pb2.Execution) -> Record:
        record = to_record(message)
        if record.id != self.context.id:
            raise broken(f"it answered about another execution than {self.context.id}")
        self.context.instance_id = self.context.instance_id or record.instance_id
        return record

    def _update_flow_control(self) -> None:
        """Runs whenever the unread output changes. Acknowledges while there is room, and wakes a paused stream."""
        if not self.context.owner_key:
            if self.output.unwanted and self._streaming and self.context.channel.has("records"):
                self._stop_streaming()
        elif not self._manual_ack and not self.output.full:
            self._acks.advance(self._events.received)
        if self._paused and self.output.held_bytes <= self._max_held_bytes:
            self._changes.notify()

    def _stop_polling(self) -> None:
        if self._polling:
            self._polling.cancel()
            self._polling = None

    def _stop_streaming(self) -> None:
        if self._streaming:
            self._streaming.cancel()
        self._streaming_ended()

    def _streaming_ended(self) -> None:
        self._streaming = None
        self._registry.streaming.discard(self)
        self._stream_closed("unary")
        self._changes.notify()

    def _stream_closed(self, route: Literal["redialling", "unary"]) -> None:
        if self.context.route != "unary":
            self.context.route = route
        self._paused = False
