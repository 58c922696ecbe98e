"""Makes blocking methods of asyncio ones, with the same parameters, types and documentation."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from .portal import Portal

A = TypeVar("A", covariant=True)
P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")
W = TypeVar("W")
C = TypeVar("C", bound="Closing[Any]")


class Blocking(Generic[A]):
    """The blocking face of an asyncio object. Any thread may use it."""

    def __init__(self, inner: A, portal: Portal) -> None:
        self._inner = inner
        self._portal = portal

    def __repr__(self) -> str:
        return repr(self._inner)


class Closing(Blocking[A]):
    """For an asyncio object that is a context manager."""

    def __enter__(self: C) -> C:
        return self

    def __exit__(self, *error: object) -> None:
        inner: Any = self._inner
        self._portal.run(lambda: inner.__aexit__(*error))


def blocking(method: Callable[Concatenate[S, P], Awaitable[T]]) -> Callable[Concatenate[Blocking[S], P], T]:
    return opening(method, lambda value, _: value)


def opening(
    method: Callable[Concatenate[S, P], Awaitable[T]], wrap: Callable[[T, Portal], W]
) -> Callable[Concatenate[Blocking[S], P], W]:
    """For a method that returns another asyncio object."""

    @functools.wraps(method)
    def call(self: Blocking[S], /, *args: P.args, **kwargs: P.kwargs) -> W:
        return wrap(self._portal.run(lambda: method(self._inner, *args, **kwargs)), self._portal)

    return call


def iterating(
    method: Callable[Concatenate[S, P], AsyncIterator[T]],
) -> Callable[Concatenate[Blocking[S], P], Iterator[T]]:
    @functools.wraps(method)
    def iterate(self: Blocking[S], /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        # If the caller leaves early, the loop's hook for asynchronous generators closes this one.
        items = method(self._inner, *args, **kwargs)
        while True:
            try:
                item = self._portal.run(lambda: anext(items))
            except StopAsyncIteration:
                return
            yield item

    return iterate
