"""Tells someone who imports an adapter without its framework what to install."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Stands around an adapter's imports of its framework. A framework that is too old fails in the same way."""
    try:
        yield
    except ImportError as error:
        remedy = f'This adapter needs the extra "{extra}": install guestwire[{extra}]'
        raise type(error)(f"{error}. {remedy}.", name=error.name) from error
