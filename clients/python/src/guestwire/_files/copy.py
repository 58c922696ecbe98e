"""Copies files and trees between the host and the guest, with their times, holes and symbolic links.

A copy lists the whole source, creates the folders, transfers the files and links, and finally sets the folders' modes
and times. A new file or folder gets its source's mode, and an existing one keeps its own.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from datetime import datetime
from typing import Protocol

from .._convert import to_time
from .._errors import VMError, broken, failure, invalid
from .._records import ErrorCode
from .._tasks import background, cleaning_up, collect_on_thread, finish_on_thread, finishes
from .._wire.calls import Rpc
from ..v1 import files_pb2 as pb
from .batches import Batches
from .entry import RESTORE_MODES_SECONDS, Entry, child_path, guest_entry, host_entry, is_proper_target
from .host_file import succeeds
from .host_source import read_pipe
from .info import FileInfo, FoundFile, path_fields, to_text
from .pages import MAX_EMPTY_PAGES, paged_entries
from .transfer import TransferIn, TransferOut
from .upload import Content
from .wildcards import LastNames

_OWN_DESCRIPTOR = re.compile(r"/(dev/std(out|err)$|(dev|proc/self)/fd/)")
_MAX_ENTRIES_OUT = 1_000_000


@dataclasses.dataclass(slots=True)
class Copied:
    """What `copy_in` or `copy_out` copied."""

    entries: int = 0
    """The number of files, folders and links."""
    bytes: int = 0
    skipped: list[str] = dataclasses.field(default_factory=list)
    """The FIFOs, sockets and devices in the tree, which are not copied."""


class GuestFiles(Protocol):
    """The methods of `Files` that a copy into the guest uses."""

    async def stat(self, path: str, *, user: str | None) -> FileInfo: ...

    async def write(self, path: str, content: Content, *, user: str | None) -> FileInfo: ...

    async def make_directory(self, path: str, *, mode: int, create_parents: bool, user: str | None) -> None: ...

    async def set_attributes(
        self, path: str, *, mode: int | None, modified_at: datetime | None, user: str | None
    ) -> None: ...


async def copy_in(files: GuestFiles, batches: Batches, source: str, destination: str, recursive: bool) -> Copied:
    top, user = os.stat(source), batches.user or None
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

    entries = await collect_on_thread(_walk_host(source, top))
    transfer = TransferIn(batches, source, destination)
    async with _GuestFolders(files, user) as folders:
        for entry in entries:
            if entry.kind == "directory":
                await folders.make(destination + entry.path, entry)
        await transfer.send(entries)
    return _count(source, entries, transfer.bytes)


def _walk_host(source: str, top: os.stat_result) -> Iterator[Entry]:
    """Yields every entry of the tree, each folder before its contents."""
    waiting = [host_entry(source, "", top)]
    while waiting:
        entry = waiting.pop()
        entry.mode &= 0o777
        yield entry
        for name in os.listdir(source + entry.path) if entry.kind == "directory" else ():
            path = f"{entry.path}/{name}"
            waiting.append(host_entry(source, path, os.lstat(source + path)))


class _GuestFolders:
    """Creates the folders of a copy into the guest. Each is writable by its owner until the `async with` block ends."""

    def __init__(self, files: GuestFiles, user: str | None) -> None:
        self._files = files
        self._user = user
        self._made: list[tuple[str, int | None, datetime]] = []
        self._unlocked: list[tuple[str, int]] = []

    async def make(self, path: str, source: Entry) -> None:
        mode = source.mode
        try:
            existing = await self._files.stat(path, user=self._user)
        except VMError as error:
            if error.code != "NOT_FOUND":
                raise
            existing = None
        if not existing or existing.type != "directory":
            await self._files.make_directory(path, mode=mode | 0o700, create_parents=True, user=self._user)
        elif not (existing.mode | mode) & stat.S_IWUSR:
            # Both the folder and its source are read-only, as after an earlier copy. Make it writable for this copy.
            self._unlocked.append((path, existing.mode))
            await self._set(path, existing.mode | stat.S_IWUSR, None)
        self._made.append((path, None if existing else mode, to_time(source.modified_at)))

    async def __aenter__(self) -> _GuestFolders:
        return self

    async def __aexit__(self, failure: object, *_: object) -> None:
        """Sets the final modes and times, deepest first. Filling a folder would change its time, so this comes last."""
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
                    await finishes(background(self._restore()), RESTORE_MODES_SECONDS)

    async def _restore(self) -> None:
        for path, mode in reversed(self._unlocked):
            await self._set(path, mode, None)

    async def _set(self, path: str, mode: int | None, time: datetime | None) -> None:
        try:
            await self._files.set_attributes(path, mode=mode, modified_at=time, user=self._user)
        except VMError as error:
            # Only the owner may change a folder's mode and time, so another user's folder is left unchanged.
            if error.detail.errno != "EPERM":
                raise


async def copy_out(
    batches: Batches, source: str, destination: str, recursive: bool, *, matched: bool = False
) -> Copied:
    """Copies a file or a tree to the host. The guest is untrusted: no name may escape, and no link is written through.

    `matched` means that the source is a match of a glob, so the guest has chosen its name.
    """
    request = pb.StatRequest(**path_fields(batches.channel, batches.user or None, path=source))
    top = guest_entry("", (await batches.channel.call(Rpc.stat, request)).file)
    _check_source(source, top.kind == "directory", top.kind == "file", recursive)
    name, into_folder = posixpath.basename(source.rstrip("/")), os.path.isdir(destination)
    if into_folder and name not in ("", ".", ".."):
        destination = os.path.join(destination, name)
    elif into_folder:
        destination = os.path.realpath(destination)
    elif (os.path.exists(destination) and not os.path.isfile(destination)) or _OWN_DESCRIPTOR.match(destination):
        raise invalid("host_path", f"is {destination!r}, which is neither a regular file nor a folder: use open")

    folders, entries = _HostFolders(destination), [top]
    transfer = TransferOut(batches, source, destination)
    transfer.names_from_guest = matched and into_folder
    with folders:
        await _walk_guest(batches, source, entries)
        await finish_on_thread(lambda: folders.make([entry for entry in entries if entry.kind == "directory"]))
        await transfer.send(entries)
    return _count(source, entries, transfer.bytes)


async def copy_matches(
    batches: Batches, pattern: str, found: list[FoundFile], destination: str, recursive: bool
) -> Copied:
    """Copies the paths in `found`, which the guest expanded the glob to. All are checked before any is copied."""
    if not found:
        raise failure("NOT_FOUND", f"nothing matches {pattern!r}", errno="ENOENT", path=pattern)
    possible_names, paths = LastNames(pattern), dict[str, str]()
    for each in found:
        if each.errno:
            problem = f"cannot search {each.path!r} for {pattern!r} ({each.errno})"
            code: ErrorCode = "PERMISSION_DENIED" if each.errno in ("EACCES", "EPERM") else "IO_FAILED"
            raise failure(code, problem, errno=each.errno, path=each.path)
        if (name := posixpath.basename(each.path)) not in possible_names or os.path.basename(name) != name:
            raise broken(f"it gave {each.path[:200]!r} as a match of {pattern!r}")
        if name in paths:
            raise invalid("guest_path", f"matches both {paths[name]!r} and {each.path!r}, which have the same name")
        if each.type == "directory":
            _check_source(each.path, True, False, recursive)
        paths[name] = each.path
    if len(paths) > 1 and not os.path.isdir(destination):
        raise invalid("host_path", f"is {destination!r}, and must be a folder for the {len(paths)} matches")
    total = Copied()
    for path in paths.values():
        copied = await copy_out(batches, path, destination, recursive, matched=True)
        total = Copied(total.entries + copied.entries, total.bytes + copied.bytes, total.skipped + copied.skipped)
    return total


async def _walk_guest(batches: Batches, source: str, entries: list[Entry]) -> None:
    """Appends the whole tree to `entries`, which starts with only the top. Each folder comes before its contents."""
    for folder in entries:
        # Drop setuid and setgid, which would let the guest's content run with the rights of the host's user.
        folder.mode &= 0o777
        if folder.kind != "directory":
            continue
        request = pb.ListDirectoryRequest(
            **path_fields(batches.channel, batches.user or None, path=source + folder.path)
        )
        async for info in paged_entries(batches.channel, Rpc.list_directory, request, MAX_EMPTY_PAGES):
            entry = guest_entry(child_path(folder.path, to_text(info.name, info.name_bytes)), info)
            if entry.kind == "symlink" and not is_proper_target(entry.target):
                entry.kind = "other"
            entries.append(entry)
            if len(entries) > _MAX_ENTRIES_OUT:
                raise VMError("QUOTA_EXCEEDED", f"{source!r} has over {_MAX_ENTRIES_OUT} entries: copy parts")


class _HostFolders:
    """Creates the folders of a copy to the host. Each is writable by its owner until the `with` block ends."""

    def __init__(self, top: str) -> None:
        self._top = top
        self._made: list[tuple[str, Entry, bool]] = []
        self._unlocked: list[tuple[str, int]] = []

    def make(self, folders: list[Entry]) -> None:
        for folder in folders:
            self._make(self._top + folder.path, folder)

    def _make(self, path: str, source: Entry) -> None:
        new = os.path.islink(path) or not os.path.isdir(path)
        if new:
            os.mkdir(path, source.mode & 0o777 | 0o700)
        mode = stat.S_IMODE(os.stat(path).st_mode)
        # Both the folder and its source are read-only, as after an earlier copy. Make it writable for this copy.
        if not (mode | source.mode) & stat.S_IWUSR and succeeds(lambda: os.chmod(path, mode | stat.S_IWUSR)):
            self._unlocked.append((path, mode))
        self._made.append((path, source, new))

    def __enter__(self) -> _HostFolders:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for path, source, new in reversed([] if failure else self._made):
            # A refusal is ignored, because only a folder's owner may set its time.
            with contextlib.suppress(PermissionError):
                os.utime(path, ns=(source.modified_ns,) * 2)
            if new:
                os.chmod(path, source.mode & 0o777)
        for path, mode in reversed(self._unlocked):
            os.chmod(path, mode)


def _check_source(path: str, directory: bool, regular: bool, recursive: bool) -> None:
    if directory and not recursive:
        raise invalid("recursive", f"is needed, since {path!r} is a folder")
    if not (directory or regular):
        raise invalid("source", f"is {path!r}, which is neither a regular file nor a folder")


def _count(source: str, entries: list[Entry], size: int) -> Copied:
    skipped = [source.rstrip("/") + entry.path for entry in entries if entry.kind == "other"]
    return Copied(len(entries) - len(skipped), size, skipped)
