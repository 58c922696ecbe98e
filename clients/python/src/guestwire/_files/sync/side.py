import dataclasses
from typing import Protocol

from ..._errors import VMError
from ..entry import Entry


@dataclasses.dataclass(slots=True)
class Listing:
    """What a scan found in one folder."""

    entries: dict[str, Entry] = dataclasses.field(default_factory=dict)
    """The folder's entries, by path."""
    rules: bytes = b""
    """The repository's info/exclude if this is the root of one, and then the folder's .gitignore."""
    is_repository: bool = False
    parents: list[tuple[bytes, bytes]] = dataclasses.field(default_factory=list)
    """The folders above the tree, as `read_parents` returns them. It is set only for the top."""


class Side(Protocol):
    """The host or the guest, as the source or the destination of a sync. Paths have the form of `Entry.path`."""

    top: str

    async def stat_top(self, *, follow: bool) -> Entry | None:
        """Returns the entry at the top of the tree, or None if nothing is there."""

    async def scan(self, folders: list[str], *, with_rules: bool) -> list[Listing | VMError]: ...

    async def checksums(self, paths: list[str]) -> list[bytes]:
        """Returns each file's SHA-256, or b"" for a file that cannot be read."""

    async def make_with_parents(self, path: str, mode: int | None) -> None:
        """Creates a folder and its parents. `path` is a full path, not one inside the tree."""

    async def make_folders(self, folders: list[Entry]) -> None:
        """Creates folders with full access for their owner, whatever their final mode is."""

    async def remove(self, entries: list[Entry]) -> None:
        """Removes entries. A folder must be empty. An entry that is already missing is not an error."""

    async def set_modes(self, entries: list[Entry], harmless: tuple[str, ...]) -> None:
        """Sets modes, ignoring failures whose errno is in `harmless`."""

    async def set_times(self, entries: list[Entry]) -> None:
        """Sets modification times. A refusal is ignored, since only a file's owner may set its time."""
