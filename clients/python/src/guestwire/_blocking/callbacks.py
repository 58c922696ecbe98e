"""Runs a call's output callbacks on the thread that made the call, where they may make blocking calls themselves."""

import asyncio
import inspect
import queue
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from .._errors import invalid
from .portal import Portal

T = TypeVar("T")

CALLBACKS = ("on_stdout", "on_stderr")


def run_with_callbacks(portal: Portal, begin: Callable[..., Awaitable[T]], keywords: dict[str, Any]) -> T:
    """Runs `begin(**keywords)` on the loop.

    If a callback raises, the call is cancelled and the exception propagates.
    """
    jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def relayed(keyword: str, callback: Callable[[str], object]) -> Callable[[str], Awaitable[None]]:
        if inspect.iscoroutinefunction(callback):
            raise invalid(keyword, "is a coroutine function, which only guestwire.aio can await")

        async def relay(text: str) -> None:
            loop, returned = asyncio.get_running_loop(), asyncio.Event()

            def job() -> None:
                callback(text)
                loop.call_soon_threadsafe(returned.set)

            jobs.put(job)
            await returned.wait()

        return relay

    async def call() -> T:
        try:
            return await begin(**keywords | relays)
        finally:
            jobs.put(None)

    def run_jobs() -> None:
        while job := jobs.get():
            job()

    relays = {name: relayed(name, keywords[name]) for name in CALLBACKS if callable(keywords.get(name))}
    return portal.run(call, meanwhile=run_jobs)
