"""Reads an execution's events from the backend, and carries on after a lost connection.

Every stream begins with the execution's record, and only an `end` event finishes it. If a stream stops before that, a
new one is opened at the cursor of the last output that has arrived. So the sink gets each byte once and in order, but
it gets one record for each stream. docs/traces.md describes the algorithm.
"""

import time
from typing import Protocol

from .._convert import to_output
from .._errors import LinkError, OverdueError, VMError, broken
from .._records import Output
from .._wire.calls import Rpc
from .._wire.codec import build
from .._wire.retries import Retries
from .._wire.stream import Stream
from ..v1 import execution_pb2
from ..v1 import process_pb2 as pb
from .handle_context import HandleContext
from .input import Input
from .received_tail import ReceivedTail

# The backend ends an owner's stream with ABORTED when a newer stream has the same key. The newer one may be this
# client's own redial that arrived late, so the client opens its stream again. But it may also belong to another
# process, and then the two would replace each other for ever. So the client gives way after a few replacements in quick
# succession.
_MAX_REPLACEMENTS = 3
_REPLACEMENT_MEMORY_SECONDS = 5


class EventSink(Protocol):
    """What an `EventStream` uses of a `RemoteExecution`. A method that raises a VMError fails the current stream."""

    @property
    def has_record(self) -> bool: ...

    def on_first_record(
        self, message: execution_pb2.Execution, input_before: int, attach: Stream[execution_pb2.Event] | None
    ) -> None: ...

    def on_output(self, output: Output) -> None: ...

    async def wait_for_room(self) -> None: ...

    def on_exit(self, message: execution_pb2.Exit) -> None: ...

    def on_end(self, message: execution_pb2.Execution) -> None: ...

    def on_stream_lost(self) -> None: ...


class EventStream:
    def __init__(self, context: HandleContext, input: Input, sink: EventSink, *, cursor: int, resumes: bool) -> None:
        self.received = cursor
        """The cursor after the last output that has arrived. A new stream begins here."""
        self._resumes = resumes
        """The cursor is the end of output that was received, and not just a place to skip to."""
        self._context = context
        self._input = input
        self._sink = sink
        self._tail = ReceivedTail()
        self._answered: Stream[execution_pb2.Event] | None = None
        """The last stream whose first record has arrived."""

    async def run(self, start: pb.SpawnRequest | None, takeover: bool, retries: Retries) -> None:
        """Keeps a stream open until the `end` event. Raises the error that another attempt cannot cure."""
        channel = self._context.channel
        replacements = 0
        while True:
            duplex = bool(self._context.owner_key) and channel.duplex and channel.has("attach")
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
                self._sink.on_stream_lost()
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

    def _request(self, start: pb.SpawnRequest | None, takeover: bool) -> pb.StreamRequest:
        position = {"cursor": self.received, "ack_mode": pb.ACK_MODE_MANUAL if self._context.owner_key else None}
        if start is not None and not self._sink.has_record:
            return build(pb.StreamRequest, start=start, **position)
        received = {"resumes": self._resumes, "received_tail": self._tail.summary()}
        return build(pb.StreamRequest, takeover=takeover, **self._context.caller, **position, **received)

    async def _read(self, stream: Stream[execution_pb2.Event], duplex: bool, retries: Retries) -> None:
        input_before = self._input.position
        while (event := await stream.receive()) is not None:
            kind = event.WhichOneof("kind")
            if kind is None or kind == "heartbeat":
                continue
            if (stream is self._answered) == (kind == "record"):
                raise broken("its stream must have one record, at the beginning")
            if kind == "output" or kind == "gap":
                output = to_output(event.output if kind == "output" else event.gap, self.received)
                self._tail.add(output)
                self.received, self._resumes = output.cursor, True
                retries.progress()
                self._sink.on_output(output)
                await self._sink.wait_for_room()
            elif kind == "record":
                self._answered = stream
                retries.in_doubt, retries.limit = True, self._context.channel.reconnect
                retries.before_repeat = None
                self._sink.on_first_record(event.record, input_before, stream if duplex else None)
            elif kind == "exit":
                self._sink.on_exit(event.exit.exit)
            elif kind == "input":
                self._input.update(event.input)
            else:
                stream.over = True
                return self._sink.on_end(event.end)
            if self._input.position > input_before:
                retries.progress()
        raise LinkError("the stream ended before the execution did")


def _refuses_attach(error: VMError) -> bool:
    """Whether a proxy cannot carry Attach: it refuses the call, or waits in vain for the request to end."""
    detail = error.detail
    plain = detail.capability == "attach" or not (detail.capability or detail.execution_id or detail.field)
    return isinstance(error, OverdueError) or (error.code == "UNSUPPORTED" and plain)
