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

# The loop holds its tasks only weakly.
_running: set[asyncio.Task[Any]] = set()


def background(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Starts a task that nobody need await: its failure is not logged."""
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_forget)
    return task


def _forget(task: asyncio.Task[Any]) -> None:
    _running.discard(task)
    if not task.cancelled():
        task.exception()


def cleaning_up() -> AbstractContextManager[object]:
    """Lets a block wait although its task has been cancelled. A further `Task.cancel` still ends the wait.

    asyncio cancels a task once. anyio cancels it again at every await, until it has left the cancelled scope.
    """
    anyio = sys.modules.get("anyio")
    scope: AbstractContextManager[object] = anyio.CancelScope(shield=True) if anyio else nullcontext()
    return scope


async def see_through(task: asyncio.Future[T]) -> T:
    """Waits for a task that cleans up. The task goes on even if the wait is ended."""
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
    """Waits a while for a task. Neither the limit nor the waiter's cancellation cancels it."""
    await asyncio.wait([task], timeout=None if seconds == math.inf else seconds)
    return task.done()


async def within(seconds: float | None, work: Coroutine[Any, Any, T], what: str) -> T:
    """Gives `work` up with the built-in TimeoutError, which asyncio's is not before Python 3.11."""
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


async def to_its_end(work: Callable[[], None]) -> None:
    """Runs on a thread. A cancellation waits for it, so that no file is left half written."""
    task = background(asyncio.to_thread(work))
    try:
        await asyncio.shield(task)
    finally:
        if not task.done():
            with cleaning_up():
                await finishes(task, math.inf)


async def collect_on_thread(steps: Iterable[T | None]) -> list[T]:
    """Gathers what is not None. After a cancellation the thread takes no further step."""
    given_up = threading.Event()
    try:
        going = itertools.takewhile(lambda _: not given_up.is_set(), steps)
        return await asyncio.to_thread(lambda: [step for step in going if step is not None])
    finally:
        given_up.set()


class Changes:
    """Wakes all who wait for some state to change. Each then looks at the state again."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()
        self._event.clear()

    def wait(self) -> Awaitable[object]:
        return self._event.wait()


class Crew:
    """Runs a bounded number of tasks. Leaving its block waits for them, and the first failure cancels the rest."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._tasks: set[asyncio.Task[object]] = set()

    async def add(self, work: Coroutine[Any, Any, object]) -> None:
        self._tasks.add(background(work))
        await self._leave(self._size - 1)

    async def __aenter__(self) -> "Crew":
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
    """A coroutine that can also stand in `async with`, which then enters what it returns."""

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
