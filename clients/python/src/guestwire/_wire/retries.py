from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

from .._errors import OverdueError, VMError, lacking
from .call import Attempt
from .recovery import Recovery, backoff, is_transient

# An attempt that lasted this long had a working connection, as behind a proxy that cuts long calls. Its failure starts
# the time limit again.
_HELD_SECONDS = 1
# The call fails once this many attempts have gone unanswered on a connection that seems alive.
_MAX_OVERDUE = 3
# After this many answers were cut short, a long attempt no longer restarts the time limit. On a slow link, an answer
# that is too large to get through would otherwise be asked for again for ever.
_MAX_CUT_ANSWERS = 8
# After an error with one of these codes, the backend may have carried out the call.
_DOUBTFUL = ("UNAVAILABLE", "PROTOCOL_ERROR", "INTERNAL", "ABORTED")


class RetryContext(Protocol):
    """What `Retries` uses of a `Channel`."""

    target: str
    reconnect: float
    recovery: Recovery

    def has(self, capability: str) -> bool: ...

    def patience(self, hold: float) -> float: ...


class Retries:
    """Decides whether one call is sent again after a failure, and waits until the backend is back.

    Only UNAVAILABLE is retried. A call is "in doubt" once an attempt has left the client and may have been carried out.
    Such a call is repeated only if the schema says that this is safe, and the backend declares `resume`. The time limit
    counts from the first failure, and starts again whenever the call makes progress.

    There is one exception. If the backend has no memory for the repeat of a call that is in doubt, the repeat is
    retried too. Giving up would lose the result or the stream of a program that may well be running.
    """

    def __init__(self, channel: RetryContext, limit: float = math.inf, *, harmless: bool = False) -> None:
        """`harmless` says that a repeat does no harm yet, whatever the schema says of the method."""
        self.in_doubt = False
        """An attempt may have been carried out."""
        self.cut_answers = 0
        """How many attempts at a unary call have failed after the answer had begun to arrive."""
        self.limit = min(limit, channel.reconnect)
        self.before_repeat: Callable[[], Awaitable[None]] | None = None
        """Runs before each repeat of a call that is in doubt. It forbids the repeat by raising."""
        self._channel = channel
        self._harmless = harmless
        self._attempt: Attempt | None = None
        self._withdrawn = False
        self._begun_at = 0.0
        self._failing_since: float | None = None
        self._failures = self._overdue = 0

    def withdraw(self) -> bool:
        """If no part of the call has left the client, keeps it from ever being sent, and returns True."""
        self._withdrawn = not self.in_doubt and not (self._attempt and self._attempt.sent)
        if self._attempt:
            self._attempt.withdrawn = self._withdrawn
        return self._withdrawn

    def begin(self, hold: float) -> Attempt:
        """Begins an attempt. `hold` is how long the backend may wait before it answers, as it does in a long poll."""
        self._attempt = Attempt(self._channel.patience(hold))
        self._attempt.withdrawn = self._withdrawn
        self._begun_at = time.monotonic()
        return self._attempt

    def progress(self) -> None:
        """The call has made progress, so the time limit starts again at the next failure."""
        self._failing_since = None
        self._failures = self._overdue = 0

    async def after(self, error: VMError) -> None:
        """Returns when the call should be made again, and otherwise raises."""
        sent = self._attempt is not None and self._attempt.sent
        rules = self._attempt.rules if self._attempt else None
        self.cut_answers += self._attempt is not None and self._attempt.answer_began
        self._attempt = None
        self.in_doubt |= sent and error.detail.started != "no" and error.code in _DOUBTFUL
        # A backend that does not know the method cannot name the missing capability, so the schema supplies it.
        unexplained = error.code == "UNSUPPORTED" and not error.detail.capability
        if unexplained and rules and rules.capability and not self._channel.has(rules.capability):
            raise lacking(rules.capability) from error
        repeatable = self._harmless or not rules or rules.repeatable
        if self.in_doubt and repeatable and self._channel.has("resume") and _lacks_memory(error):
            await self._wait_for_memory(error)
            return
        if error.code != "UNAVAILABLE":
            raise error
        self._overdue += isinstance(error, OverdueError)
        unsafe = self.in_doubt and not (repeatable and self._channel.has("resume"))
        if unsafe or not is_transient(error) or self._overdue >= _MAX_OVERDUE:
            raise self._unavailable(error, "") from error

        now = time.monotonic()
        held = sent and now - self._begun_at >= _HELD_SECONDS and self.cut_answers <= _MAX_CUT_ANSWERS
        if self._failing_since is None or held:
            self._failing_since, self._failures = now, 0
        self._failures += 1
        delay = backoff(self._failures)
        left = self._failing_since + self.limit - now - delay
        late = self._describe_limit()
        if left <= 0:
            raise self._unavailable(error, late) from error
        await asyncio.sleep(delay)
        if cause := await self._channel.recovery.wait(left, error):
            raise self._unavailable(cause, late) from cause
        if self.in_doubt and self.before_repeat:
            await self.before_repeat()

    async def _wait_for_memory(self, refusal: VMError) -> None:
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        self._failures += 1
        delay = backoff(self._failures)
        if now + delay >= self._failing_since + self.limit:
            raise refusal
        await asyncio.sleep(delay)
        if self.before_repeat:
            await self.before_repeat()

    def _describe_limit(self) -> str:
        if self._failures > 1:
            return f" {self._failures} times, and the call made no progress within {self.limit:g} s"
        return f", and it was not back within {self.limit:g} s" if self.limit else ""

    def _unavailable(self, cause: VMError, late: str) -> VMError:
        return VMError("UNAVAILABLE", f"lost the connection to {self._channel.target}{late}: {cause.message}")


def _lacks_memory(error: VMError) -> bool:
    """Whether the backend refused the call itself for lack of memory, without saying what became of any program."""
    return error.code == "QUOTA_EXCEEDED" and error.detail.limit == "memory_budget_bytes" and not error.detail.started
