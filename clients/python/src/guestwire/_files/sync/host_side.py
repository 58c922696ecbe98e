"""The host's side of a sync. Its system calls run on threads, so that the event loop stays free."""

import asyncio
import contextlib
import errno
import hashlib
import os
import stat
from collections.abc import Callable, Iterator

from ..._errors import VMError, from_host
from ..._tasks import collect_on_thread, finish_on_thread
from ..entry import Entry, host_entry
from ..host_source import open_nonblocking
from .host_rules import read_parents, read_rules
from .side import Listing

_HASHED_BYTES = 1 << 20


class HostSide:
    def __init__(self, top: str) -> None:
        self.top = top

    async def stat_top(self, *, follow: bool) -> Entry | None:
        try:
            return host_entry(self.top, "", await asyncio.to_thread(os.stat, self.top, follow_symlinks=follow))
        except FileNotFoundError:
            return None

    async def scan(self, folders: list[str], *, with_rules: bool) -> list[Listing | VMError]:
        return await collect_on_thread(self._list(folder, with_rules) for folder in folders)

    async def checksums(self, paths: list[str]) -> list[bytes]:
        return await collect_on_thread(step for path in paths for step in _checksum(self.top + path))

    async def make_with_parents(self, path: str, mode: int | None) -> None:
        await asyncio.to_thread(os.makedirs, path, 0o777 if mode is None else mode, exist_ok=True)

    async def make_folders(self, folders: list[Entry]) -> None:
        await self._each(folders, _make_folder)

    async def remove(self, entries: list[Entry]) -> None:
        await self._each(
            entries, lambda path, entry: (os.rmdir if entry.kind == "directory" else os.unlink)(path), "ENOENT"
        )

    async def set_modes(self, entries: list[Entry], harmless: tuple[str, ...]) -> None:
        await self._each(entries, lambda path, entry: os.chmod(path, entry.mode), *harmless)

    async def set_times(self, entries: list[Entry]) -> None:
        await self._each(entries, lambda path, entry: os.utime(path, ns=(entry.modified_ns,) * 2), "EPERM", "ENOENT")

    async def _each(self, entries: list[Entry], change: Callable[[str, Entry], None], *harmless: str) -> None:
        def change_all() -> None:
            for entry in entries:
                try:
                    change(self.top + entry.path, entry)
                except OSError as error:
                    if errno.errorcode.get(error.errno or 0) not in harmless:
                        raise

        if entries:
            await finish_on_thread(change_all)

    def _list(self, folder: str, with_rules: bool) -> Listing | VMError:
        listing = Listing()
        try:
            if folder and os.path.islink(self.top + folder):
                raise OSError(errno.ELOOP, "A link has taken the folder's place", self.top + folder)
            for name in os.listdir(self.top + folder):
                path = f"{folder}/{name}"
                with contextlib.suppress(FileNotFoundError):
                    listing.entries[path] = host_entry(self.top, path, os.lstat(self.top + path))
            if with_rules:
                listing.is_repository = f"{folder}/.git" in listing.entries
                if listing.is_repository or f"{folder}/.gitignore" in listing.entries:
                    listing.rules = read_rules(self.top + folder, is_repository=listing.is_repository)
                listing.parents = [] if folder else read_parents(self.top)
        except OSError as error:
            return from_host(error)
        return listing


def _make_folder(path: str, folder: Entry) -> None:
    # A plain mkdir fails if a link is in the way, so nothing is ever written through a link.
    os.mkdir(path, stat.S_IRWXU)
    os.chmod(path, folder.mode | stat.S_IRWXU | os.stat(path).st_mode & stat.S_ISGID)


def _checksum(path: str) -> Iterator[bytes | None]:
    """Yields None after each piece of the file, so that the work can be cancelled, and finally the digest."""
    digest = hashlib.sha256()
    try:
        with open(path, "rb", buffering=0, opener=open_nonblocking) as file:
            while data := file.read(_HASHED_BYTES):
                digest.update(data)
                yield None
    except OSError:
        yield b""
    else:
        yield digest.digest()
