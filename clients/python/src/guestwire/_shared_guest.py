"""A guest for a framework that has no single place to open one, and calls from many threads and event loops.

The connection lives on the blocking client's loop. So it outlasts each `asyncio.run`, and is kept alive between them.
"""

import asyncio
import contextlib
import os
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from . import aio
from ._blocking.portal import portal
from ._errors import VMError
from ._tasks import background, cleaning_up

T = TypeVar("T")

Opener = Callable[[], Coroutine[Any, Any, aio.VM]]


class SharedGuest:
    """Opens its guest at the first call, and disposes of it at `close` or when this object is garbage collected."""

    def __init__(self) -> None:
        self._portal = portal()
        self._slot = slot = _Slot()
        # Skip this at exit, when the loop's thread may be gone. The supervisor then stops a launched guest.
        weakref.finalize(self, self._portal._loop.call_soon_threadsafe, lambda: background(slot.close())).atexit = False

    @property
    def closed(self) -> bool:
        return self._slot.closed

    @property
    def vm(self) -> aio.VM | None:
        """The VM, or None until it is open. Make calls on it only inside work that was passed to `run` or `arun`."""
        return self._slot.vm

    def run(self, open: Opener, work: Callable[[aio.VM], Awaitable[T]]) -> T:
        """Runs `work` and blocks until it is done. Ctrl-C cancels it and waits for it to stop."""
        return self._portal.run(lambda: self._slot.use(open, work))

    async def arun(self, open: Opener, work: Callable[[aio.VM], Awaitable[T]]) -> T:
        """Runs `work` from any event loop.

        A cancellation is passed on to `work`, and is raised once that has stopped.
        """
        return await self._from_any_loop(lambda: self._slot.use(open, work))

    def close(self) -> None:
        self._portal.run(self._slot.close)

    async def aclose(self) -> None:
        with cleaning_up():
            await self._from_any_loop(self._slot.close)

    async def _from_any_loop(self, begin: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if self._portal._pid != os.getpid():
            raise VMError("INVALID_STATE", "this sandbox was made before a fork: make another in this process")
        here, there = asyncio.get_running_loop(), self._portal._loop
        ended = asyncio.Event()
        task: asyncio.Task[T]

        def start() -> None:
            nonlocal task
            task = background(begin())
            task.add_done_callback(report)

        def report(_: object) -> None:
            # A caller that was cancelled twice may have closed its loop by now.
            with contextlib.suppress(RuntimeError):
                here.call_soon_threadsafe(ended.set)

        there.call_soon_threadsafe(start)
        try:
            await ended.wait()
        except asyncio.CancelledError:
            there.call_soon_threadsafe(lambda: there.call_soon(task.cancel))
            with cleaning_up():
                await ended.wait()
            raise
        return task.result()


class _Slot:
    """The state that lives on the client's loop. It must not refer to its SharedGuest, or that could never be freed."""

    def __init__(self) -> None:
        self.closed = False
        self.vm: aio.VM | None = None
        self._opening: asyncio.Task[aio.VM] | None = None

    async def use(self, open: Opener, work: Callable[[aio.VM], Awaitable[T]]) -> T:
        if not self.vm and not self.closed:
            # All callers share one attempt, which survives their cancellation. After a failure, the next caller
            # retries.
            opening = self._opening = self._opening or background(self._open(open))
            await asyncio.wait([opening])
            if not self.closed:
                opening.result()
        if self.closed or not self.vm:
            raise VMError("ABORTED", "this sandbox has been closed")
        return await work(self.vm)

    async def close(self) -> None:
        if not self.closed and self._opening:
            asyncio.get_running_loop().call_soon(self._opening.cancel)
        self.closed = True
        if self._opening:
            await asyncio.wait([self._opening])
        if self.vm:
            await self.vm.dispose()

    async def _open(self, open: Opener) -> aio.VM:
        try:
            self.vm = await open()
            return self.vm
        finally:
            self._opening = None
