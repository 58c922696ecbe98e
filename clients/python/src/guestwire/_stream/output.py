import dataclasses
from collections import deque
from collections.abc import Callable
from typing import Literal

from .._errors import VMError, with_facts
from .._records import Output
from .._tasks import Notifier

StreamName = Literal["stdout", "stderr"]

FULL_BYTES = 1 << 20
"""A stream with this much unread is full."""
# What an event costs beside its bytes, so that a flood of tiny ones fills a buffer too.
_EVENT_BYTES = 256
_SMALL_BYTES = 4096


class _Lane:
    """The unread events of one stream."""

    def __init__(self) -> None:
        self.events: deque[Output] = deque()
        self.weight = 0
        self.dropped = False

    def push(self, event: Output) -> None:
        if self.dropped:
            return
        self.weight += len(event.data)
        last = self.events[-1] if self.events else None
        follows = last and last.data and event.data and last.cursor + len(event.data) == event.cursor
        if last and follows and len(last.data) + len(event.data) <= _SMALL_BYTES:
            self.events[-1] = Output(event.stream, last.data + event.data, event.cursor)
        else:
            self.events.append(event)
            self.weight += _EVENT_BYTES

    def pop(self) -> Output:
        event = self.events.popleft()
        self.weight -= len(event.data) + _EVENT_BYTES
        return event


class Buffers:
    """Output that has arrived and is unread. A gap waits in both streams, since it may hide bytes of either."""

    def __init__(self, drained: Callable[[], None]) -> None:
        self.ended = False
        self.changes = Notifier()
        self.screen_cursor = 0
        """The output before this cursor has been replaced by a terminal's screen."""
        self._stdout, self._stderr = _Lane(), _Lane()
        self._drained = drained
        self._error: VMError | None = None

    @property
    def full(self) -> bool:
        return self._stdout.weight >= FULL_BYTES or self._stderr.weight >= FULL_BYTES

    @property
    def weight(self) -> int:
        return self._stdout.weight + self._stderr.weight

    @property
    def unwanted(self) -> bool:
        return self._stdout.dropped and self._stderr.dropped

    def begin_with(self, screen: Output) -> None:
        """Puts a screen in place of the output before its cursor, whether that has arrived yet or not."""
        arrived, self._stdout = self._stdout.events, _Lane()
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
        for lane in map(self._lane, streams):
            lane.dropped, lane.weight = True, 0
            lane.events.clear()
        self.changes.notify()
        self._drained()

    def take(self, stream: StreamName | None) -> Output | Literal["end"] | None:
        """The next event of one stream, or of both in log order. None if there is none yet."""
        lane = self._lane(stream) if stream else self._earliest()
        if lane.events:
            event = lane.pop()
            self._drained()
            return event
        if lane.dropped if stream else self.unwanted:
            return "end"
        if self._error:
            raise with_facts(self._error)
        return "end" if self.ended else None

    def take_more(self, stream: StreamName) -> list[bytes]:
        """Such further bytes of a stream as are waiting, up to a gap and within one buffer's worth."""
        lane, parts, room = self._lane(stream), [], FULL_BYTES
        while lane.events and lane.events[0].data and room > 0:
            parts.append(lane.pop().data)
            room -= len(parts[-1])
        self._drained()
        return parts

    def _lane(self, stream: StreamName) -> _Lane:
        return self._stdout if stream == "stdout" else self._stderr

    def _earliest(self) -> _Lane:
        out, err = self._stdout.events, self._stderr.events
        if out and err and out[0] is err[0]:
            self._stderr.pop()
        return self._stdout if out and (not err or log_order(out[0]) <= log_order(err[0])) else self._stderr


def log_order(event: Output) -> tuple[int, bool]:
    """A gap of unknown size may have no bytes, and then it has the cursor of the event before it."""
    return event.cursor, event.size_unknown
