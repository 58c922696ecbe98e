"""Copies files and trees between the host and the guest, with their times, holes and symbolic links.

What is new gets its source's mode, and what exists keeps its own.
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from .._errors import VMError, broken, invalid
from .._requests import timestamp
from .._tasks import Crew, background, cleaning_up, finishes
from .._wire.codec import build
from ..v1 import files_pb2 as pb
from .changes import Changes
from .host_file import attempt, place_file
from .host_source import has_holes, read_pipe, read_steadily
from .info import FileInfo, path_fields
from .upload import upload_rereading

if TYPE_CHECKING:
    from .files import Files

_FILES_AT_ONCE = 16
_RESTORE_SECONDS = 30
_OWN_DESCRIPTOR = re.compile(r"/(dev/std(out|err)$|(dev|proc/self)/fd/)")
_MAX_ENTRIES_OUT = 1_000_000


@dataclasses.dataclass(slots=True)
class Copied:
    entries: int = 0
    """Files, folders and links."""
    bytes: int = 0
    skipped: list[str] = dataclasses.field(default_factory=list)
    """The FIFOs, sockets and devices in the tree, which are not copied."""


async def copy_in(
    files: Files, changes: Changes, source: str, destination: str, recursive: bool, user: str | None
) -> Copied:
    copied, top = Copied(), os.stat(source)
    is_pipe = stat.S_ISFIFO(top.st_mode)
    _check_source(source, stat.S_ISDIR(top.st_mode), stat.S_ISREG(top.st_mode) or is_pipe, recursive)
    try:
        if (await files.stat(destination, user=user)).type == "directory":
            destination = posixpath.join(destination, os.path.basename(source.rstrip(os.sep)))
    except VMError as error:
        if error.code != "NOT_FOUND":
            raise
    if is_pipe:
        return Copied(1, (await files.write(destination, read_pipe(source), user=user)).size)

    async def copy_file(host: str, guest: str, found: os.stat_result) -> None:
        heading = build(
            pb.WriteRequest,
            mode=found.st_mode & 0o777,
            modified_at=timestamp(_time_of(found)),
            keep_mode=True,
            # An earlier copy of a read-only file is read-only too, and must not stand in the way of this one.
            force=not found.st_mode & stat.S_IWUSR,
            sparse=has_holes(found),
            **path_fields(changes.channel, user, path=guest),
        )
        with contextlib.ExitStack() as opened:

            def read() -> Iterator[bytes]:
                return read_steadily(opened.enter_context(open(host, "rb", buffering=0)), host)

            size = (await upload_rereading(changes, heading, read)).file.size
        copied.bytes += size

    waiting = [(source, destination, top)]
    async with _GuestFolders(files, user) as folders, Crew(_FILES_AT_ONCE) as working:
        while waiting:
            host, guest, found = waiting.pop()
            if stat.S_ISDIR(found.st_mode):
                await folders.make(guest, found)
                for name in await asyncio.to_thread(os.listdir, host):
                    path = os.path.join(host, name)
                    waiting.append((path, posixpath.join(guest, name), os.lstat(path)))
            elif stat.S_ISLNK(found.st_mode):
                await working.add(files.make_symlink(guest, os.readlink(host), user=user))
            elif stat.S_ISREG(found.st_mode):
                await working.add(copy_file(host, guest, found))
            else:
                copied.skipped.append(host)
                continue
            copied.entries += 1
    return copied


class _GuestFolders:
    """The folders of a copy into the guest. Each stays open to its owner until the block ends."""

    def __init__(self, files: Files, user: str | None) -> None:
        self._files = files
        self._user = user
        self._made: list[tuple[str, int | None, datetime]] = []
        self._unlocked: list[tuple[str, int]] = []

    async def make(self, path: str, source: os.stat_result) -> None:
        mode = source.st_mode & 0o777
        try:
            existing = await self._files.stat(path, user=self._user)
        except VMError as error:
            if error.code != "NOT_FOUND":
                raise
            existing = None
        if not existing or existing.type != "directory":
            await self._files.make_directory(path, mode=mode | 0o700, create_parents=True, user=self._user)
        elif not (existing.mode | mode) & stat.S_IWUSR:
            # It is read-only as its source is, as an earlier copy leaves it.
            self._unlocked.append((path, existing.mode))
            await self._set(path, existing.mode | stat.S_IWUSR, None)
        self._made.append((path, None if existing else mode, _time_of(source)))

    async def __aenter__(self) -> _GuestFolders:
        return self

    async def __aexit__(self, failure: object, *_: object) -> None:
        """Innermost first, since filling a folder changes its time and needs the right to write."""
        finished = False
        try:
            if not failure:
                for path, mode, time in reversed(self._made):
                    await self._set(path, mode, time)
                await self._restore()
                finished = True
        finally:
            if not finished:
                with cleaning_up():
                    await finishes(background(self._restore()), _RESTORE_SECONDS)

    async def _restore(self) -> None:
        for path, mode in reversed(self._unlocked):
            await self._set(path, mode, None)

    async def _set(self, path: str, mode: int | None, time: datetime | None) -> None:
        try:
            await self._files.set_attributes(path, mode=mode, modified_at=time, user=self._user)
        except VMError as error:
            # Another user's folder stays as it is.
            if error.detail.errno != "EPERM":
                raise


async def copy_out(files: Files, source: str, destination: str, recursive: bool, user: str | None) -> Copied:
    """The guest is not trusted: no name may leave its folder, and nothing is written through a link."""
    copied, top = Copied(), await files.stat(source, user=user)
    _check_source(source, top.type == "directory", top.type == "file", recursive)
    name = posixpath.basename(source.rstrip("/"))
    if os.path.isdir(destination) and name not in ("", ".", ".."):
        destination = os.path.join(destination, name)
    elif os.path.isdir(destination):
        destination = os.path.realpath(destination)
    elif (os.path.exists(destination) and not os.path.isfile(destination)) or _OWN_DESCRIPTOR.match(destination):
        raise invalid("host_path", f"is {destination!r}, which is neither a regular file nor a folder: use open")

    async def copy_file(guest: str, host: str, info: FileInfo) -> None:
        async with await files.open(guest, user=user) as reader:
            # A guest does not get to make setuid programs on the host.
            mode, modified = info.mode & 0o777, info.modified_at.timestamp()
            size = await place_file(
                host, reader.chunks(), mode=mode, modified=modified, sparse=info.sparse, in_tree=info is not top
            )
        copied.bytes += size

    waiting, links = [(source, destination, top)], []
    with _HostFolders() as folders:
        async with Crew(_FILES_AT_ONCE) as working:
            while waiting:
                guest, host, info = waiting.pop()
                if info.type == "directory":
                    folders.make(host, info)
                    async for entry in files.entries(guest, user=user):
                        waiting.append((posixpath.join(guest, entry.name), _inside(host, entry.name), entry))
                        if len(waiting) + copied.entries + len(copied.skipped) > _MAX_ENTRIES_OUT:
                            problem = f"{source!r} has over {_MAX_ENTRIES_OUT} entries: copy parts"
                            raise VMError("QUOTA_EXCEEDED", problem)
                elif info.type == "symlink" and info.link_target and "\0" not in info.link_target:
                    links.append((host, info.link_target))
                elif info.type == "file":
                    await working.add(copy_file(guest, host, info))
                else:
                    copied.skipped.append(guest)
                    continue
                copied.entries += 1
        # Links come after every write, and cannot replace a folder, so none is ever on the way to another path.
        for host, target in links:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(host)
            os.symlink(target, host)
    return copied


class _HostFolders:
    """The folders of a copy out of the guest. Each stays open to its owner until the block ends."""

    def __init__(self) -> None:
        self._made: list[tuple[str, FileInfo, bool]] = []
        self._unlocked: list[tuple[str, int]] = []

    def make(self, path: str, source: FileInfo) -> None:
        new = os.path.islink(path) or not os.path.isdir(path)
        if new:
            os.mkdir(path, source.mode & 0o777 | 0o700)
        mode = stat.S_IMODE(os.stat(path).st_mode)
        # One that is read-only as its source is was left so by an earlier copy.
        if not (mode | source.mode) & stat.S_IWUSR and attempt(lambda: os.chmod(path, mode | stat.S_IWUSR)):
            self._unlocked.append((path, mode))
        self._made.append((path, source, new))

    def __enter__(self) -> _HostFolders:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for path, source, new in reversed([] if failure else self._made):
            # Only its owner may set a folder's time.
            with contextlib.suppress(PermissionError):
                os.utime(path, (source.modified_at.timestamp(),) * 2)
            if new:
                os.chmod(path, source.mode & 0o777)
        for path, mode in reversed(self._unlocked):
            os.chmod(path, mode)


def _check_source(path: str, directory: bool, regular: bool, recursive: bool) -> None:
    if directory and not recursive:
        raise invalid("recursive", f"is needed, since {path!r} is a folder")
    if not (directory or regular):
        raise invalid("source", f"is {path!r}, which is neither a regular file nor a folder")


def _inside(folder: str, name: str) -> str:
    if name in ("", ".", "..") or "\0" in name or os.path.basename(name) != name:
        raise broken(f"it listed an entry named {name[:200]!r}")
    return os.path.join(folder, name)


def _time_of(found: os.stat_result) -> datetime:
    return datetime.fromtimestamp(found.st_mtime, timezone.utc)
