import asyncio
import itertools
import logging
import random
from collections.abc import Awaitable, Callable

from .._errors import LinkError, VMError
from .._tasks import background, finishes

_FIRST_DELAY_SECONDS = 0.01
_MAX_DELAY_SECONDS = 1.0

log = logging.getLogger("guestwire")


def is_transient(error: VMError) -> bool:
    """Whether the same call may succeed later."""
    return error.code == "UNAVAILABLE" and not (isinstance(error, LinkError) and error.permanent)


def backoff(failures: int) -> float:
    """The delay after this many failures in a row.

    There is none after the first. It has jitter, so that callers do not all retry at once.
    """
    if failures < 2:
        return 0
    return min(_MAX_DELAY_SECONDS, _FIRST_DELAY_SECONDS * 1.5 ** min(failures - 2, 20)) * random.uniform(0.5, 1)


class Recovery:
    """Waits for a lost backend to come back, by calling Info until that is answered.

    All the calls that are waiting share one such search.
    """

    def __init__(self, probe: Callable[[], Awaitable[None]], tell: Callable[[VMError | None], object] | None) -> None:
        self._probe = probe
        self._tell = tell
        self._search: asyncio.Task[None] | None = None
        self._waiters = 0
        self._last_error: VMError | None = None
        self._lost = False

    async def wait(self, seconds: float, cause: VMError | None = None) -> VMError | None:
        """Returns None once the backend answers, or the last failure after `seconds`."""
        if cause and not self._lost:
            self._report(cause)
        if not self._search or self._search.done():
            self._search, self._last_error = background(self._look()), cause
        search = self._search
        self._waiters += 1
        try:
            if not await finishes(search, seconds):
                return self._last_error or LinkError("it does not answer")
            # Only a loop that is shutting down cancels a search with waiters. The caller's next attempt decides.
            return None if search.cancelled() else search.result()
        finally:
            self._waiters -= 1
            if not self._waiters and self._search:
                self._search.cancel()
                self._search = None

    def reached(self) -> None:
        if self._lost:
            self._report(None)

    def _report(self, error: VMError | None) -> None:
        self._lost = error is not None
        log.info("the connection is %s", f"lost: {error.message!r}" if error else "back")
        if self._tell:
            # If the callback raises, that goes to the loop's exception handler, and no call fails.
            asyncio.get_running_loop().call_soon(self._tell, error)

    async def _look(self) -> None:
        for failures in itertools.count(2):
            try:
                return await self._probe()
            except VMError as error:
                if not is_transient(error):
                    raise
                self._last_error = error
            await asyncio.sleep(backoff(failures))
