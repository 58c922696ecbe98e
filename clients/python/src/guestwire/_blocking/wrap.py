"""Turns asyncio methods into blocking ones, with the same parameters, types and documentation."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from .._reader import MAX_LINE_BYTES, Reader
from .callbacks import CALLBACKS, run_with_callbacks
from .portal import Portal, portal

A = TypeVar("A", covariant=True)
P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")
W = TypeVar("W")
R = TypeVar("R", bound=Reader, covariant=True)
C = TypeVar("C", bound="Closing[Any]")


class Blocking(Generic[A]):
    """The blocking wrapper of an asyncio object. Any thread may use it."""

    def __init__(self, inner: A, portal: Portal) -> None:
        self._inner = inner
        self._portal = portal

    def __repr__(self) -> str:
        return repr(self._inner)


class Closing(Blocking[A]):
    """The wrapper of an asyncio object that is a context manager."""

    def __enter__(self: C) -> C:
        return self

    def __exit__(self, *error: object) -> None:
        inner: Any = self._inner
        self._portal.run(lambda: inner.__aexit__(*error))


class Reading(Closing[R]):
    """The wrapper of a stream of bytes."""

    def readline(self, limit: int = MAX_LINE_BYTES) -> bytes:
        """Returns the next line with its newline, or b"" at the end.

        A line longer than `limit` is returned in pieces.
        """
        # Most lines are already buffered, and need no round trip to the loop's thread.
        return self._inner._held_line(limit) or self._portal.run(lambda: self._inner.readline(limit))

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.readline, b"")


def connecting(function: Callable[P, Awaitable[T]], wrap: Callable[[T, Portal], W]) -> Callable[P, W]:
    """Wraps a function that creates the first asyncio object, such as `connect`."""

    @functools.wraps(function)
    def connect(*args: P.args, **kwargs: P.kwargs) -> W:
        through = portal()
        return wrap(through.run(lambda: function(*args, **kwargs)), through)

    return connect


def blocking(method: Callable[Concatenate[S, P], Awaitable[T]]) -> Callable[Concatenate[Blocking[S], P], T]:
    return opening(method, lambda value, _: value)


def opening(
    method: Callable[Concatenate[S, P], Awaitable[T]], wrap: Callable[[T, Portal], W]
) -> Callable[Concatenate[Blocking[S], P], W]:
    """Wraps a method that returns another asyncio object, and wraps that object too."""

    @functools.wraps(method)
    def call(self: Blocking[S], /, *args: P.args, **kwargs: P.kwargs) -> W:
        if kwargs and any(map(kwargs.get, CALLBACKS)):
            begin = functools.partial(method, self._inner, *args)
            return wrap(run_with_callbacks(self._portal, begin, kwargs), self._portal)
        return wrap(self._portal.run(lambda: method(self._inner, *args, **kwargs)), self._portal)

    return call


def iterating(
    method: Callable[Concatenate[S, P], AsyncIterator[T]],
) -> Callable[Concatenate[Blocking[S], P], Iterator[T]]:
    @functools.wraps(method)
    def iterate(self: Blocking[S], /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        # If the caller stops early, the loop's finalizer for asynchronous generators closes this generator.
        items = method(self._inner, *args, **kwargs)
        while True:
            try:
                item = self._portal.run(lambda: anext(items))
            except StopAsyncIteration:
                return
            yield item

    return iterate
