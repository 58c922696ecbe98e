"""Sends a program's input.

Each write carries its offset, and the backend skips the bytes that it already has, so a write is safe to repeat. The
client keeps every byte until the backend reports that it has accepted it. After a lost connection, it sends the rest
again from the offset in the new stream's record.

Four offsets describe the state. `written` counts the bytes that the application has given, `sent` those that have left
on the present connection, and `accepted` those that the backend has reported. So accepted <= sent <= written. `limit`
is the backend's credit: the offset up to which it accepts input without waiting. `sent` never passes it.
"""

import asyncio
import time

from .._errors import VMError, failure, with_facts
from .._executions import DEFAULT_HOLD_SECONDS, POLL_PAUSE_SECONDS
from .._records import ErrorCode
from .._tasks import Notifier, background, finishes
from .._wire.calls import Rpc
from .._wire.stream import Stream
from ..v1 import execution_pb2
from ..v1 import process_pb2 as pb
from .handle_context import HandleContext
from .kept_input import KeptInput

_MESSAGE_BYTES = 256 << 10
_CALL_BYTES = 1 << 20
_MAX_BELIEVED_CREDIT_BYTES = 64 << 20
# How long a write is repeated while the backend has no memory for it.
_ROOM_WAIT_SECONDS = 120


class Input:
    def __init__(self, context: HandleContext) -> None:
        self._context = context
        self._kept = KeptInput()
        """The bytes from `accepted` to `written`."""
        self._accepted = self._sent = self._written = self._limit = 0
        # `known`: the backend has reported the state at least once. `closing`: the application has ended the input.
        # `end_sent`: that end has left on the present connection. `ended`: the backend has accepted it.
        self._known = self._closing = self._end_sent = self._ended = self._calling = False
        self._failure: VMError | None = None
        self._changes = Notifier()

    @property
    def position(self) -> int:
        """How much input the backend is known to have. The end of input counts as one more byte."""
        return self._accepted + self._ended

    @property
    def unfinished(self) -> bool:
        """All of the input has been given, and some of it or its end is still on its way."""
        return self._closing and self._due

    async def write(self, data: bytes) -> None:
        """Returns once the bytes are on their way. If it is cancelled, all of them are sent or none."""
        await self._sent_up_to(self._written)
        self._check_open()
        self.queue(data)
        await self._sent_up_to(self._written)

    def give_all(self, data: bytes) -> None:
        """Queues the rest of the input and its end. As with a pipe, a program need not read it."""
        if data and not self._broken_pipe:
            self._check_open()
        self.queue(data, end=True)

    def queue(self, data: bytes, *, end: bool = False) -> None:
        if not self._failure:
            self._kept.append(data)
            self._written += len(data)
        self._closing |= end
        self._pump()

    async def end(self) -> None:
        """Returns once the backend has all of the input, and its end."""
        self.queue(b"", end=True)
        # As with a pipe, closing succeeds after the program has gone, unless some input never reached it.
        while not (self._accepted == self._written and (self._ended or self._broken_pipe)):
            if self._failure:
                raise with_facts(self._failure)
            await self._changes.wait()

    async def deliver(self, stall_seconds: float) -> None:
        """Waits for `end` as long as the program keeps reading. Raises if the rest of the input will never reach it."""
        ending = background(self.end())
        while True:
            before = self.position
            if await finishes(ending, stall_seconds):
                return None if self._broken_pipe else ending.result()
            if self.position == before:
                ending.cancel()
                missing = self._written - self._accepted
                problem = f"lacks its last {missing} bytes: the client closed before they were read"
                raise self._error("TIMED_OUT", problem)

    async def flush(self) -> None:
        """Returns once the backend has all the input that its credit allows.

        It switches to unary calls, which are answered at once. An Attach call reports input only as it renews the
        credit.
        """
        self._context.route = "unary"
        self._pump()
        goal = min(self._written, self._limit)
        goal += self._closing and goal == self._written
        while not self._failure and self.position < goal:
            await self._changes.wait()

    def restart(self, record: execution_pb2.Execution) -> None:
        """A new stream has begun: whatever the backend has not accepted is sent again."""
        self._sent, self._end_sent = self._accepted, False
        if record.HasField("input"):
            self.update(record.input)
        else:
            self.fail(self._error("INVALID_STATE", "was not opened: start it with stdin=True"))

    def update(self, state: execution_pb2.InputState) -> None:
        """Takes in what the backend reports. Reports may overtake each other, so an older state changes nothing."""
        if self._failure:
            return
        offset = state.offset
        if offset > self._written:
            # Any caller may write to an execution that has no owner. If none of our bytes are under way, we go on after
            # theirs.
            if self._known and self._kept:
                return self.fail(self._error("INVALID_STATE", "is being written by another caller too"))
            self._written = offset
        self._known = True
        self._kept.drop(max(offset - self._accepted, 0))
        self._accepted = max(self._accepted, offset)
        self._sent = max(self._sent, offset)
        self._limit = max(self._limit, min(state.limit, offset + _MAX_BELIEVED_CREDIT_BYTES))
        self._ended |= state.ended
        if state.closed:
            self.closed_by_program()
        self._pump()
        self._changes.notify()

    def closed_by_program(self) -> None:
        self.fail(with_facts(self._error("IO_FAILED", "was closed by the program"), errno="EPIPE"))

    def fail(self, error: VMError) -> None:
        self._failure = self._failure or error
        self._kept = KeptInput()
        self._changes.notify()

    @property
    def _broken_pipe(self) -> bool:
        return self._failure is not None and self._failure.detail.errno == "EPIPE"

    @property
    def _due(self) -> bool:
        return not self._failure and (self._accepted < self._written or (self._closing and not self._ended))

    def _check_open(self) -> None:
        if self._failure:
            raise with_facts(self._failure)
        if self._closing or self._ended:
            raise self._error("INVALID_STATE", "has been ended")

    async def _sent_up_to(self, offset: int) -> None:
        while self._sent < offset:
            if self._failure:
                raise with_facts(self._failure)
            await self._changes.wait()

    def _pump(self) -> None:
        route = self._context.route
        if not self._due:
            return
        if not isinstance(route, str):
            self._send_on(route)
        elif route == "unary" and not self._calling:
            self._calling = True
            background(self._call())

    def _send_on(self, stream: Stream[execution_pb2.Event]) -> None:
        last = min(self._written, self._limit)
        while self._sent < last:
            data = self._between(self._sent, min(last, self._sent + _MESSAGE_BYTES))
            stream.send(pb.AttachRequest(input={"offset": self._sent, "data": data}), len(data))
            self._sent += len(data)
        if self._closing and not self._end_sent and self._sent == self._written:
            self._end_sent = True
            stream.send(pb.AttachRequest(input=pb.WriteInputRequest(offset=self._sent, eof=True)))

    async def _call(self) -> None:
        context = self._context
        taken_at = time.monotonic()
        try:
            while self._due:
                start, before = self._accepted, self.position
                # If no credit is left, one byte is sent all the same. The backend holds that call until there is credit
                # again.
                end = min(self._written, start + _CALL_BYTES, max(self._limit, start + 1))
                eof = self._closing and end == self._written
                request = pb.WriteInputRequest(offset=start, data=self._between(start, end), eof=eof, **context.caller)
                try:
                    answer = await context.channel.call(Rpc.write_input, request, hold=DEFAULT_HOLD_SECONDS)
                except VMError as error:
                    if error.code == "QUOTA_EXCEEDED" and time.monotonic() - taken_at < _ROOM_WAIT_SECONDS:
                        # A write carries its offset, so it can be sent again.
                        await asyncio.sleep(POLL_PAUSE_SECONDS)
                        continue
                    if not (error.code == "ALREADY_ATTACHED" and context.detaching and request.owner_key):
                        raise
                    # Our own detach overtook this call. With no owner, any caller may write.
                    context.owner_key, context.owner_epoch = "", 0
                    continue
                self.update(answer.input)
                taken_at = time.monotonic()
                if self.position == before and not self._failure:
                    await asyncio.sleep(POLL_PAUSE_SECONDS)
        except VMError as error:
            self.fail(error)
        finally:
            self._calling = False

    def _between(self, start: int, end: int) -> bytes:
        return self._kept.between(start - self._accepted, end - self._accepted)

    def _error(self, code: ErrorCode, problem: str) -> VMError:
        return failure(code, f"the input of {self._context.id} {problem}", execution_id=self._context.id, started="yes")
