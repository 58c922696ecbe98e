"""Tells someone who imports an adapter without its framework what to install."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps an adapter's imports, to add advice to the ImportError of a framework that is missing or too old."""
    try:
        yield
    except ImportError as error:
        remedy = f'This adapter needs the extra "{extra}": install guestwire[{extra}]'
        raise type(error)(f"{error}. {remedy}.", name=error.name) from error
