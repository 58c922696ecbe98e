"""Refuses an unknown keyword, and names the one that was probably meant."""

import difflib
import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar, cast

from ._errors import invalid

F = TypeVar("F", bound=Callable[..., Any])

# Option names from other libraries that are spelt too differently from ours to match.
_SYNONYMS = {"uid": "user", "input": "stdin", "environment": "env", "workdir": "cwd", "detach": "detached"}


def check_keywords(options: Mapping[str, object], known: Any, *named: str) -> None:
    """Checks `**options` or a dict against the TypedDict `known`. `named` lists the function's other parameters."""
    for name, value in options.items():
        if name not in known.__annotations__:
            raise _unknown(name, [*known.__annotations__, *named])
        # Refuse anything but a boolean, because the text "false" would count as true.
        if known.__annotations__[name] is bool and not isinstance(value, int | None):
            raise invalid(name, f"is {value!r}: give True or False")


def names_nearest_keyword(function: F) -> F:
    """Makes a coroutine function suggest the nearest keyword for a wrong one, which Python does only from 3.13."""
    names = [name for name in inspect.signature(function).parameters if name != "self"]

    @functools.wraps(function)
    async def checked(*args: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in names:
                raise _unknown(name, names)
        return await function(*args, **keywords)

    return cast(F, checked)


def _unknown(name: object, names: Collection[str]) -> TypeError:
    synonym = _SYNONYMS.get(str(name))
    nearest = [synonym] if synonym in names else difflib.get_close_matches(str(name).lower(), names, 1, cutoff=0.5)
    advice = f"did you mean {nearest[0]!r}? " if nearest else ""
    return TypeError(f"unexpected keyword argument {name!r}: {advice}The choices are {', '.join(names)}")
