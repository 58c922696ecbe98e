"""Waiting and background work on the running event loop."""

import asyncio
import functools
import itertools
import math
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")
C = TypeVar("C", bound=AbstractAsyncContextManager[Any])

# The event loop keeps only weak references to its tasks, so this set keeps them alive.
_running: set[asyncio.Task[Any]] = set()


def background(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Starts a task that need not be awaited. If it fails, asyncio does not log the exception."""
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_forget)
    return task


def _forget(task: asyncio.Task[Any]) -> None:
    _running.discard(task)
    if not task.cancelled():
        task.exception()


def cleaning_up() -> AbstractContextManager[object]:
    """Lets a block keep waiting although its task has been cancelled. A further `Task.cancel` still ends the wait.

    asyncio cancels a task only once, so it needs nothing. anyio cancels it again at every await, and needs a shield.
    """
    anyio = sys.modules.get("anyio")
    scope: AbstractContextManager[object] = anyio.CancelScope(shield=True) if anyio else nullcontext()
    return scope


async def await_shielded(task: asyncio.Future[T]) -> T:
    """Waits for a cleanup task. The task keeps running even if this wait is cancelled."""
    with cleaning_up():
        return await asyncio.shield(task)


async def run_all(jobs: list[Callable[[], Awaitable[object]]], at_once: int) -> None:
    """Runs a bounded number of jobs at a time, and then raises the first failure."""

    async def work() -> None:
        while jobs:
            await jobs.pop()()

    for outcome in await asyncio.gather(*[work() for _ in range(min(len(jobs), at_once))], return_exceptions=True):
        if outcome:
            raise outcome


async def finishes(task: asyncio.Future[Any], seconds: float) -> bool:
    """Waits up to `seconds` for a task, and returns whether it is done. It never cancels the task."""
    await asyncio.wait([task], timeout=None if seconds == math.inf else seconds)
    return task.done()


async def within(seconds: float | None, work: Coroutine[Any, Any, T], what: str) -> T:
    """Cancels `work` after `seconds`, and raises the built-in TimeoutError. Before Python 3.11, asyncio's differs."""
    if seconds is None:
        return await work
    task = background(work)
    try:
        if await finishes(task, seconds):
            return task.result()
    finally:
        task.cancel()
    raise TimeoutError(f"{what} did not come within {seconds:g} s")


async def both(first: Coroutine[Any, Any, T], second: Coroutine[Any, Any, U]) -> tuple[T, U]:
    """Runs two jobs at once. A failure of the first cancels the second."""
    other = background(second)
    try:
        return await first, await other
    finally:
        other.cancel()


async def finish_on_thread(work: Callable[[], None]) -> None:
    """Runs `work` on a thread. A cancellation waits for it to finish, so that no file is left half written."""
    task = background(asyncio.to_thread(work))
    try:
        await asyncio.shield(task)
    finally:
        if not task.done():
            with cleaning_up():
                await finishes(task, math.inf)


async def collect_on_thread(steps: Iterable[T | None]) -> list[T]:
    """Iterates `steps` on a thread, and returns the values that are not None. A cancellation stops it between steps."""
    given_up = threading.Event()
    try:
        going = itertools.takewhile(lambda _: not given_up.is_set(), steps)
        return await asyncio.to_thread(lambda: [step for step in going if step is not None])
    finally:
        given_up.set()


class Notifier:
    """Wakes every task that is waiting for some state to change. Each must then check the state again."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()
        self._event.clear()

    def wait(self) -> Awaitable[object]:
        return self._event.wait()


class TaskPool:
    """Runs up to `size` tasks at once. Leaving the block waits for them, and the first failure cancels the rest."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._tasks: set[asyncio.Task[object]] = set()

    async def add(self, work: Coroutine[Any, Any, object]) -> None:
        self._tasks.add(background(work))
        await self._leave(self._size - 1)

    async def __aenter__(self) -> "TaskPool":
        return self

    async def __aexit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                await self._leave(0)
        finally:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                with cleaning_up():
                    await asyncio.wait(self._tasks)

    async def _leave(self, count: int) -> None:
        while len(self._tasks) > count:
            for task in (await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                self._tasks.remove(task)
                task.result()


class Opening(Coroutine[Any, Any, C], Generic[C]):
    """A coroutine that can also be used in `async with`, which then manages the object that it returns."""

    def __init__(self, work: Coroutine[Any, Any, C]) -> None:
        self._work = work

    def __await__(self) -> Generator[Any, None, C]:
        return self._work.__await__()

    def send(self, value: Any) -> Any:
        return self._work.send(value)

    def throw(self, *error: Any) -> Any:
        return self._work.throw(*error)

    def close(self) -> None:
        self._work.close()

    async def __aenter__(self) -> C:
        self._opened = await self._work
        return self._opened

    async def __aexit__(self, *error: Any) -> None:
        await self._opened.__aexit__(*error)


def awaitable_context(function: Callable[P, Coroutine[Any, Any, C]]) -> Callable[P, Opening[C]]:
    @functools.wraps(function)
    def opening(*args: P.args, **kwargs: P.kwargs) -> Opening[C]:
        return Opening(function(*args, **kwargs))

    return opening
