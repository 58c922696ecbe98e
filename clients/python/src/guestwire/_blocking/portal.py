"""The bridge from blocking code to asyncio: one event loop on a daemon thread serves every blocking client.

That loop keeps heartbeats, acknowledgements and reconnects going while the caller's threads do other work.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from .._errors import VMError
from .._tasks import background

T = TypeVar("T")


class _Job(Generic[T]):
    def __init__(self, begin: Callable[[], Awaitable[T]]) -> None:
        self._begin = begin
        self._task: asyncio.Task[None] | None = None
        self.value: T
        self.error: BaseException | None = None
        self.finished = False
        # A bare lock is the quickest way for one thread to wake another.
        self.done = threading.Lock()
        self.done.acquire()

    def start(self) -> None:
        self._task = background(self._run())

    def cancel(self) -> None:
        if self._task:
            # Cancel after the task's first step, which is already queued. A task that is cancelled earlier runs none of
            # its code, and so would never release `done`.
            asyncio.get_running_loop().call_soon(self._task.cancel)
        else:
            self._finish()

    async def _run(self) -> None:
        try:
            self.value = await self._begin()
        except BaseException as error:
            self.error = error
        finally:
            self._finish()

    def _finish(self) -> None:
        self.finished = True
        self.done.release()


class Portal:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._pid = os.getpid()
        self._thread = threading.Thread(target=self._loop.run_forever, name="guestwire", daemon=True)
        self._thread.start()

    def run(self, begin: Callable[[], Awaitable[T]], *, meanwhile: Callable[[], None] | None = None) -> T:
        """Runs `begin()` on the loop and waits for it. Until then, `meanwhile` runs on this thread.

        Ctrl-C cancels the work and waits for it to stop. A second Ctrl-C stops waiting.
        """
        if self._pid != os.getpid():
            raise VMError("INVALID_STATE", "this client was connected before a fork: connect again in this process")
        if threading.current_thread() is self._thread:
            raise VMError("INVALID_STATE", "this callback cannot make a blocking call: hand the work to another thread")
        job = _Job(begin)
        try:
            self._loop.call_soon_threadsafe(job.start)
            if meanwhile:
                meanwhile()
            job.done.acquire()
        except BaseException:
            if not job.finished:
                self._loop.call_soon_threadsafe(job.cancel)
                job.done.acquire()
            raise
        if job.error:
            raise job.error
        return job.value


_portals: dict[int, Portal] = {}


def portal() -> Portal:
    """Returns this process's portal. A forked child needs its own, since the thread does not survive a fork."""
    pid = os.getpid()
    # Two threads that race here get a portal each, which is harmless. A lock is worse: a fork could inherit it locked.
    if pid not in _portals:
        _portals[pid] = Portal()
    return _portals[pid]
