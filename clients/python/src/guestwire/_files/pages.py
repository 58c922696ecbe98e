from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from .._errors import broken, failure
from .._wire.calls import Rpc
from .._wire.channel import Channel
from .info import FileInfo

F = TypeVar("F", bound=FileInfo)

MAX_EMPTY_PAGES = 1000
"""How many empty pages in a row a directory listing may have before it counts as stuck."""
MAX_EMPTY_SEARCH_PAGES = 100_000
"""The same limit for a search, where an empty page only means that thousands of entries did not match."""

_PAGE_BYTES = 8 << 20
_MAX_LIST_BYTES = 512 << 20
_ENTRY_BYTES = 256


async def paged_entries(
    channel: Channel, method: Callable[[Rpc, Any], Awaitable[Any]], request: Any, max_empty_pages: int
) -> AsyncIterator[Any]:
    """Yields the entries of a ListDirectory or a Find, and fetches each page when the previous one is used up."""
    empty_pages = 0
    while True:
        page = await channel.call(method, request, data_bytes=_PAGE_BYTES)
        for entry in page.entries:
            yield entry
        if not page.next_page_token:
            return
        empty_pages = 0 if page.entries else empty_pages + 1
        if page.next_page_token == request.page_token or empty_pages > max_empty_pages:
            raise broken("its list of a directory gets nowhere")
        request.page_token = page.next_page_token


async def gather_entries(entries: AsyncIterator[F], subject: str, remedy: str) -> list[F]:
    """Collects the entries into a list, within a memory limit, since a hostile guest can invent them without end."""
    gathered, weight = [], 0
    async for entry in entries:
        gathered.append(entry)
        weight += _ENTRY_BYTES + len(getattr(entry, "path", entry.name)) + len(entry.link_target or "")
        if weight > _MAX_LIST_BYTES:
            raise failure("QUOTA_EXCEEDED", f"{subject!r} has over {len(gathered)} entries: {remedy}")
    return gathered
