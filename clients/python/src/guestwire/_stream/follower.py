import asyncio
import contextlib
import time
from typing import Literal

from .._convert import error_of_no_exit, to_exit, to_output, to_record
from .._errors import LinkError, OverdueError, VMError, broken, failure, invalid, with_facts
from .._executions import Executions
from .._records import Exit, Output, Record
from .._starts import Start
from .._tasks import Notifier, background
from .._wire.calls import Rpc
from .._wire.codec import build
from .._wire.recovery import log
from .._wire.retries import Retries
from .._wire.stream import Stream
from ..v1 import execution_pb2
from ..v1 import process_pb2 as pb
from .acks import Acks
from .claim import Claim
from .input import Input
from .output import FULL_BYTES, Buffers, StreamName
from .registry import Registry
from .seat import Seat
from .tail import Tail

# Beside a window: two full buffers, and what the pipes held at the exit.
_OWNER_SLACK_BYTES = 4 * FULL_BYTES
# A stream is replaced by a newer one with the same key. That may be our own delayed redial, so it is worth
# coming back, but it may be another process, and then the two must not push each other out for ever.
_MAX_REPLACEMENTS = 3
_REPLACEMENT_MEMORY_SECONDS = 5


class Follower:
    """Follows one execution.

    An owner's stream is open from first to last and is always read: what holds the program back is acknowledgement.
    An observer has none, so its stream is opened when output is asked for, and is left unread while that is. Whenever
    no stream is being read, Wait tells the ending.
    """

    record: Record
    """The newest. Set before any handle is made."""

    def __init__(self, seat: Seat, registry: Registry, *, cursor: int, manual_ack: bool, start: Start | None) -> None:
        self.seat = seat
        self.input = Input(seat)
        self.output = Buffers(self._regulate)
        self.exit: Exit | None = None
        self.resumes = False
        """The cursor is the end of output that was received, and not a place to skip to."""
        self._registry = registry
        self._start = start
        self._manual_ack = manual_ack
        self._received = cursor
        self._tail = Tail()
        self._claim = Claim(seat, registry.claims, started_here=start is not None, needs_result=manual_ack)
        self._acks = Acks(seat, self._claim)
        self._max_weight = seat.channel.limit("window_bytes") + _OWNER_SLACK_BYTES if seat.owner_key else 2 * FULL_BYTES
        self._feed: asyncio.Task[None] | None = None
        self._watch: asyncio.Task[None] | None = None
        self._answered: Stream[execution_pb2.Event] | None = None
        """The last stream that brought its record."""
        self._known = self._paused = False
        self._error: VMError | None = None
        self._changes = Notifier()

    @property
    def responsible(self) -> bool:
        """This handle started the execution and still owns it."""
        return bool(self.seat.owner_key and self._start)

    @property
    def calls(self) -> Executions:
        return Executions(self.seat.channel, self.seat.instance_id)

    async def open(self, start: pb.SpawnRequest | None = None, *, takeover: bool = False) -> None:
        """Opens the stream, with a start if one is given, and returns at its first record."""
        self._begin_feed(start, takeover)
        try:
            while not self._known:
                if self._error:
                    raise self._error
                await self._changes.wait()
        except asyncio.CancelledError:
            self.close(VMError("ABORTED", "the call was cancelled"))
            raise

    def adopt(self, message: execution_pb2.Execution) -> None:
        """Takes a record that came by a unary call, in place of opening the stream."""
        record = self._identify(message)
        self.input.restart(message)
        self.learn(record)

    def learn(self, record: Record) -> None:
        # Calls may cross, and a final status is never taken back.
        if self._known and not self.record.active and record.active:
            return
        self.record, self._known = record, True
        self.exit = self.exit or record.exit
        self._claim.learn(record)
        if not record.active:
            self._stop_watch()
            if self._start:
                self._start.ended(record)
        self._changes.notify()

    async def take(self, stream: StreamName | None) -> Output | None:
        """None is the end."""
        while not (event := self.output.take(stream)):
            if not self._feed:
                self._begin_feed()
            await self.output.changes.wait()
        return None if isinstance(event, str) else event

    async def reach(self, goal: Literal["exit", "result"]) -> None:
        while self.record.active and not (goal == "exit" and self.exit):
            if self._error:
                raise with_facts(self._error)
            if self.seat.channel.has("records"):
                if not self._watch and (self._paused or not self._feed):
                    self._watch = background(self._wait())
            elif not self._feed and not self.output.ended:
                self._begin_feed()
            await self._changes.wait()

    async def drained(self) -> None:
        """Returns once no stream is open."""
        while self._feed:
            await self._changes.wait()

    def acknowledge(self, cursor: int) -> None:
        last = max(self._received, self.output.screen_cursor)
        if not isinstance(cursor, int) or not 0 <= cursor <= last:
            raise invalid("cursor", f"is {cursor!r}: give an event's cursor, from 0 to {last}")
        self._acks.advance(cursor)

    def result_taken(self) -> None:
        """The caller has the final record."""
        self._claim.result_taken()

    def discard(self) -> None:
        """No caller will get this follower, so nobody would read its output, acknowledge it or ask for its result."""
        self._manual_ack = False
        self.output.drop("stdout", "stderr")
        self._claim.result_taken()

    def give_input(self, data: bytes) -> None:
        """Sends all of the input, and its end. A repeated start may find that some of it is there already."""
        self.input.queue(data[self.record.input.offset if self.record.input else 0 :], end=True)

    def finish_input_unattended(self) -> None:
        """Goes on sending input that was given whole, and has `close` wait for it. The caller is free to leave."""
        inputs, input = self._registry.inputs, self.input

        async def send() -> None:
            try:
                await input.end()
            except VMError as error:
                if error.detail.errno != "EPIPE":
                    log.warning("%s did not get all of its input: %r", self.seat.id, error)
            finally:
                inputs.discard(input)

        inputs.add(input)
        background(send())

    async def detach(self) -> None:
        seat = self.seat
        # First, since a redial after the detach would be refused as a replaced owner's.
        self._stop_feed()
        self.output.end()
        await self.input.flush()
        if self.input.unfinished:
            self.finish_input_unattended()
        else:
            self.input.fail(failure("INVALID_STATE", f"this handle of {seat.id} was detached", execution_id=seat.id))
        if seat.owner_key:
            seat.detaching = True
            request = pb.AckRequest(cursor=self._acks.cursor, detach=True, **seat.caller)
            await seat.channel.call(Rpc.ack, request)
        seat.owner_key, seat.owner_epoch = "", 0
        self._claim.forget()
        if self._start:
            self._start.forget()

    def close(self, error: VMError) -> None:
        """Ends everything with `error`, after sending the acknowledgements that are due."""
        self._error = self._error or error
        self._stop_feed()
        self._stop_watch()
        if self._known:
            self._acks.finish(self.record.acknowledged)
        self.output.end(error)
        if self.input not in self._registry.inputs:
            self.input.fail(error)

    def _begin_feed(self, start: pb.SpawnRequest | None = None, takeover: bool = False) -> None:
        self._feed = background(self._follow(start, takeover))
        self._feed.add_done_callback(self._feed_done)
        self._registry.followers.add(self)

    def _feed_done(self, feed: asyncio.Task[None]) -> None:
        """No reader is left waiting for a feed that died, as all do when their loop shuts down."""
        if feed is self._feed:
            error = failure("ABORTED", f"the task that follows {self.seat.id} ended", execution_id=self.seat.id)
            error.__cause__ = None if feed.cancelled() else feed.exception()
            self.close(error)

    async def _follow(self, start: pb.SpawnRequest | None, takeover: bool) -> None:
        """Keeps a stream of events open across lost connections."""
        channel = self.seat.channel
        retries = self._start.retries if start is not None and self._start else Retries(channel)
        replacements = 0
        try:
            while True:
                duplex = bool(self.seat.owner_key) and channel.duplex and channel.has("attach")
                request = self._request(start, takeover and not retries.in_doubt)
                begun_at, attempt = time.monotonic(), retries.begin(channel.limit("heartbeat_ms") / 1000)
                if duplex:
                    stream = channel.calls.duplex(attempt, Rpc.attach, pb.AttachRequest(open=request))
                else:
                    stream = channel.calls.stream(attempt, Rpc.stream, request)
                try:
                    with stream:
                        return await self._read(stream, duplex, retries)
                except VMError as error:
                    answered = stream is self._answered
                    self._stream_closed("redialling")
                    replaced = stream.over and error.code == "ABORTED" and error.detail.started != "no"
                    if not replaced or time.monotonic() - begun_at > _REPLACEMENT_MEMORY_SECONDS:
                        replacements = 0
                    if replaced and (replacements := replacements + 1) <= _MAX_REPLACEMENTS:
                        continue
                    if duplex and not answered and _refuses_attach(error):
                        channel.duplex = False
                        if not isinstance(error, OverdueError):
                            continue
                    await retries.after(error)
        except VMError as error:
            await self._failed(error)

    def _request(self, start: pb.SpawnRequest | None, takeover: bool) -> pb.StreamRequest:
        position = {"cursor": self._received, "ack_mode": pb.ACK_MODE_MANUAL if self.seat.owner_key else None}
        if start is not None and not self._known:
            return build(pb.StreamRequest, start=start, **position)
        received = {"resumes": self.resumes, "received_tail": self._tail.summary()}
        return build(pb.StreamRequest, takeover=takeover, **self.seat.caller, **position, **received)

    async def _read(self, stream: Stream[execution_pb2.Event], duplex: bool, retries: Retries) -> None:
        input_before = self.input.position
        while (event := await stream.receive()) is not None:
            kind = event.WhichOneof("kind")
            if kind is None or kind == "heartbeat":
                continue
            if (stream is self._answered) == (kind == "record"):
                raise broken("its stream must have one record, at the beginning")
            if kind == "output" or kind == "gap":
                output = to_output(event.output if kind == "output" else event.gap, self._received)
                self._tail.add(output)
                if output.stream == "stderr" and self.record.terminal:
                    # A terminal has no stderr to take a newer backend's stream, so its reader is told what it misses.
                    output = Output("gap", b"", output.cursor, len(output.data))
                self._received, self.resumes = output.cursor, True
                retries.progress()
                self.output.push(output)
                self._regulate()
                await self._await_room()
            elif kind == "record":
                retries.in_doubt, retries.limit = True, self.seat.channel.reconnect
                retries.before_repeat = None
                self._begin(event.record, input_before, stream, duplex)
            elif kind == "exit":
                self.exit = to_exit(event.exit.exit) or self.exit
                self._changes.notify()
            elif kind == "input":
                self.input.update(event.input)
            else:
                stream.over = True
                return self._end(event.end)
            if self.input.position > input_before:
                retries.progress()
        raise LinkError("the stream ended before the execution did")

    def _begin(
        self, message: execution_pb2.Execution, input_before: int, stream: Stream[execution_pb2.Event], duplex: bool
    ) -> None:
        record = self._identify(message)
        given = record.input
        if record.active and given and not given.closed and given.offset + given.ended < input_before:
            problem = f"the guest has forgotten input that {record.id} was given; was it restored from a snapshot?"
            raise failure("INTERRUPTED", problem, execution_id=record.id, started="yes")
        if self.seat.owner_key:
            self.seat.owner_epoch = self.seat.owner_epoch or record.owner_epoch
            self._claim.open()
        self._answered = stream
        self.seat.route = stream if duplex else "unary"
        self.input.restart(message)
        self._acks.resend(record.acknowledged)
        self.learn(record)
        self._regulate()

    def _end(self, message: execution_pb2.Execution) -> None:
        record = self._identify(message)
        if record.active:
            raise broken(f"its stream ended while the status was {record.status}")
        if record.output_bytes > self._received:
            raise broken(f"its stream ended at cursor {self._received} of {record.output_bytes}")
        self._leave()
        if message.HasField("input"):
            message.input.closed = True
            self.input.update(message.input)
        self.input.closed_by_program()
        if not self._manual_ack:
            self._acks.cursor = self._received
        self._acks.finish(record.acknowledged, self._received)
        self.output.end(error_of_no_exit(record) if record.status == "interrupted" else None)
        self.learn(record)

    async def _failed(self, error: VMError) -> None:
        if self._known:
            # A restarted agent has lost the output but may have kept the record, whose status is the better answer.
            if error.code == "INTERRUPTED":
                with contextlib.suppress(VMError):
                    self.learn(await self.calls.get(self.seat.id))
            if not error.detail.execution_id:
                error = with_facts(error, execution_id=self.seat.id, started="yes")
        # What was acknowledged on the stream is sent no more: the backend is gone, or has another owner.
        self._acks.cursor = 0
        self._claim.failed(error)
        self._leave()
        self.close(error)

    async def _wait(self) -> None:
        try:
            record = await self.calls.wait(self.seat.id, until_exit=not self.exit)
            self._watch = None
            self.learn(record)
        except VMError as error:
            self._watch, self._error = None, error
            self._changes.notify()

    def _identify(self, message: execution_pb2.Execution) -> Record:
        record = to_record(message)
        if record.id != self.seat.id:
            raise broken(f"it answered about another execution than {self.seat.id}")
        self.seat.instance_id = self.seat.instance_id or record.instance_id
        return record

    def _regulate(self) -> None:
        if not self.seat.owner_key:
            if self.output.unwanted and self._feed and self.seat.channel.has("records"):
                self._stop_feed()
        elif not self._manual_ack and not self.output.full:
            self._acks.advance(self._received)
        if self._paused and self.output.weight <= self._max_weight:
            self._changes.notify()

    async def _await_room(self) -> None:
        while self.output.weight > self._max_weight:
            if not self._paused:
                self._paused = True
                self._changes.notify()
            await self._changes.wait()
        self._paused = False

    def _stop_watch(self) -> None:
        if self._watch:
            self._watch.cancel()
            self._watch = None

    def _stop_feed(self) -> None:
        if self._feed:
            self._feed.cancel()
        self._leave()

    def _leave(self) -> None:
        self._feed = None
        self._registry.followers.discard(self)
        self._stream_closed("unary")
        self._changes.notify()

    def _stream_closed(self, route: Literal["redialling", "unary"]) -> None:
        if self.seat.route != "unary":
            self.seat.route = route
        self._paused = False


def _refuses_attach(error: VMError) -> bool:
    """A proxy may refuse a bidirectional call, or wait in vain for the end of its request."""
    detail = error.detail
    plain = detail.capability == "attach" or not (detail.capability or detail.execution_id or detail.field)
    return isinstance(error, OverdueError) or (error.code == "UNSUPPORTED" and plain)
