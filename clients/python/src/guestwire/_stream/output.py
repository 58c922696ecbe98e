import dataclasses
from collections import deque
from collections.abc import Callable
from typing import Literal

from .._errors import VMError, with_facts
from .._records import Output
from .._tasks import Notifier

StreamName = Literal["stdout", "stderr"]

FULL_BYTES = 1 << 20
"""With this many bytes of stdout or of stderr unread, the owner stops acknowledging."""
# Each event counts as this many bytes more than its data, so that a flood of tiny events also fills a queue.
_EVENT_BYTES = 256
_SMALL_BYTES = 4096


class _OutputQueue:
    """The unread events of one stream."""

    def __init__(self) -> None:
        self.events: deque[Output] = deque()
        self.held_bytes = 0
        self.dropped = False

    def push(self, event: Output) -> None:
        if self.dropped:
            return
        self.held_bytes += len(event.data)
        last = self.events[-1] if self.events else None
        follows = last and last.data and event.data and last.cursor + len(event.data) == event.cursor
        if last and follows and len(last.data) + len(event.data) <= _SMALL_BYTES:
            self.events[-1] = Output(event.stream, last.data + event.data, event.cursor)
        else:
            self.events.append(event)
            self.held_bytes += _EVENT_BYTES

    def pop(self) -> Output:
        event = self.events.popleft()
        self.held_bytes -= len(event.data) + _EVENT_BYTES
        return event


class Buffers:
    """Output that has arrived and is unread. A gap is queued in both streams, since it may hide bytes of either."""

    def __init__(self, drained: Callable[[], None]) -> None:
        self.ended = False
        self.changes = Notifier()
        self.screen_cursor = 0
        """The output before this cursor has been replaced by a terminal's screen."""
        self._stdout, self._stderr = _OutputQueue(), _OutputQueue()
        self._drained = drained
        self._error: VMError | None = None

    @property
    def full(self) -> bool:
        return self._stdout.held_bytes >= FULL_BYTES or self._stderr.held_bytes >= FULL_BYTES

    @property
    def held_bytes(self) -> int:
        return self._stdout.held_bytes + self._stderr.held_bytes

    @property
    def unwanted(self) -> bool:
        return self._stdout.dropped and self._stderr.dropped

    def begin_with(self, screen: Output) -> None:
        """Puts a screen in place of the output before its cursor, whether that has arrived yet or not."""
        arrived, self._stdout = self._stdout.events, _OutputQueue()
        self.screen_cursor = screen.cursor
        if screen.data:
            self._stdout.push(screen)
        for event in arrived:
            self.push(event)
        self._drained()

    def push(self, event: Output) -> None:
        length = max(event.cursor - self.screen_cursor, 0)
        if length < len(event.data) + event.missing_bytes:
            if length == 0 and not event.size_unknown:
                return
            data = event.data[len(event.data) - length :]
            event = dataclasses.replace(event, data=data, missing_bytes=min(event.missing_bytes, length))
        if event.stream != "stderr":
            self._stdout.push(event)
        if event.stream != "stdout":
            self._stderr.push(event)
        self.changes.notify()

    def end(self, error: VMError | None = None) -> None:
        """Readers get what has arrived, and then the end or the error."""
        if not self.ended:
            self.ended, self._error = True, error
        self.changes.notify()

    def drop(self, *streams: StreamName) -> None:
        for queue in map(self._queue, streams):
            queue.dropped, queue.held_bytes = True, 0
            queue.events.clear()
        self.changes.notify()
        self._drained()

    def take(self, stream: StreamName | None) -> Output | Literal["end"] | None:
        """The next event of one stream, or of both in log order. None if there is none yet."""
        queue = self._queue(stream) if stream else self._earliest()
        if queue.events:
            event = queue.pop()
            self._drained()
            return event
        if queue.dropped if stream else self.unwanted:
            return "end"
        if self._error:
            raise with_facts(self._error)
        return "end" if self.ended else None

    def take_more(self, stream: StreamName) -> list[bytes]:
        """Takes the bytes of a stream that are already waiting, up to the next gap and to about `FULL_BYTES`."""
        queue, parts, room = self._queue(stream), [], FULL_BYTES
        while queue.events and queue.events[0].data and room > 0:
            parts.append(queue.pop().data)
            room -= len(parts[-1])
        self._drained()
        return parts

    def _queue(self, stream: StreamName) -> _OutputQueue:
        return self._stdout if stream == "stdout" else self._stderr

    def _earliest(self) -> _OutputQueue:
        out, err = self._stdout.events, self._stderr.events
        if out and err and out[0] is err[0]:
            self._stderr.pop()
        return self._stdout if out and (not err or log_order(out[0]) <= log_order(err[0])) else self._stderr


def log_order(event: Output) -> tuple[int, bool]:
    """A gap of unknown size may have no bytes, and then it has the cursor of the event before it."""
    return event.cursor, event.size_unknown
