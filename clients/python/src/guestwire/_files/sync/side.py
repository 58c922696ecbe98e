import dataclasses
from typing import Protocol

from ..._errors import VMError
from ..entry import Entry


@dataclasses.dataclass(slots=True)
class Listing:
    """What a scan found in one folder."""

    entries: dict[str, Entry] = dataclasses.field(default_factory=dict)
    """By their paths."""
    rules: bytes = b""
    """The repository's info/exclude if this is the root of one, and then the folder's .gitignore."""
    is_repository: bool = False
    parents: list[tuple[bytes, bytes]] = dataclasses.field(default_factory=list)
    """Only for the top: see `Rules.of_parents`."""


class Side(Protocol):
    """The host or the guest, as the source or the destination of a sync. Paths start at `top`, as an entry's do."""

    top: str

    async def look(self, *, follow: bool) -> Entry | None:
        """The top, or None if nothing is there."""

    async def scan(self, folders: list[str], *, with_rules: bool) -> list[Listing | VMError]: ...

    async def checksums(self, paths: list[str]) -> list[bytes]:
        """SHA-256. Empty for a file that cannot be read."""

    async def make_with_parents(self, path: str, mode: int | None) -> None:
        """`path` is a whole one, which does not start at `top`."""

    async def make_folders(self, folders: list[Entry]) -> None:
        """Each stays open to its owner, whatever its mode."""

    async def remove(self, entries: list[Entry]) -> None:
        """A folder must be empty. What is missing is no error."""

    async def set_modes(self, entries: list[Entry], harmless: tuple[str, ...]) -> None:
        """`harmless` has the errnos that are no error."""

    async def set_times(self, entries: list[Entry]) -> None:
        """Only its owner may set a file's time, so a refusal is no error."""
