"""Copies files and trees between the host and the guest, with their modes, times and symbolic links."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
import posixpath
import stat
import tempfile
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

from .._errors import VMError, broken, invalid
from .._tasks import Crew
from .info import FileInfo

if TYPE_CHECKING:
    from .files import Files

_FILES_AT_ONCE = 16
_MAX_ENTRIES_OUT = 1_000_000


@dataclasses.dataclass(slots=True)
class Copied:
    entries: int = 0
    """Files, folders and links."""
    bytes: int = 0
    skipped: list[str] = dataclasses.field(default_factory=list)
    """The FIFOs, sockets and devices in the tree, which are not copied."""


async def copy_in(files: Files, source: str, destination: str, recursive: bool, user: str | None) -> Copied:
    copied, top = Copied(), os.stat(source)
    _check_source(source, stat.S_ISDIR(top.st_mode), stat.S_ISREG(top.st_mode), recursive)
    try:
        if (await files.stat(destination, user=user)).type == "directory":
            destination = posixpath.join(destination, os.path.basename(source.rstrip(os.sep)))
    except VMError as error:
        if error.code != "NOT_FOUND":
            raise

    async def copy_file(host: str, guest: str, attributes: dict[str, Any]) -> None:
        with open(host, "rb") as content:
            size = (await files.write(guest, content, **attributes)).size
        copied.bytes += size

    waiting, folders = [(source, destination, top)], []
    async with Crew(_FILES_AT_ONCE) as working:
        while waiting:
            host, guest, found = waiting.pop()
            time = datetime.fromtimestamp(found.st_mtime, timezone.utc)
            attributes: dict[str, Any] = {"mode": found.st_mode & 0o777, "modified_at": time, "user": user}
            if stat.S_ISDIR(found.st_mode):
                await files.make_directory(guest, mode=0o700, create_parents=True, user=user)
                folders.append((guest, attributes))
                for name in await asyncio.to_thread(os.listdir, host):
                    path = os.path.join(host, name)
                    waiting.append((path, posixpath.join(guest, name), os.lstat(path)))
            elif stat.S_ISLNK(found.st_mode):
                await working.add(files.make_symlink(guest, os.readlink(host), user=user))
            elif stat.S_ISREG(found.st_mode):
                await working.add(copy_file(host, guest, attributes))
            else:
                copied.skipped.append(host)
                continue
            copied.entries += 1
    # Last and innermost first, since filling a folder changes its time and needs the right to write.
    for guest, attributes in reversed(folders):
        await files.set_attributes(guest, **attributes)
    return copied


async def copy_out(files: Files, source: str, destination: str, recursive: bool, user: str | None) -> Copied:
    """The guest is not trusted: no name may leave its folder, and nothing is written through a link."""
    copied, top = Copied(), await files.stat(source, user=user)
    _check_source(source, top.type == "directory", top.type == "file", recursive)
    name = posixpath.basename(source.rstrip("/"))
    if os.path.isdir(destination) and name not in ("", ".", ".."):
        destination = os.path.join(destination, name)
    elif os.path.isdir(destination):
        destination = os.path.realpath(destination)

    async def copy_file(guest: str, host: str, info: FileInfo) -> None:
        descriptor, partial = tempfile.mkstemp(prefix=".guestwire-", dir=os.path.dirname(host) or ".")
        try:
            with open(descriptor, "wb") as file:
                async with await files.open(guest, user=user) as reader:
                    async for data in reader.chunks():
                        copied.bytes += len(data)
                        await asyncio.to_thread(file.write, data)
            _set_attributes(partial, info)
            os.replace(partial, host)
        except BaseException:
            os.unlink(partial)
            raise

    waiting, folders, links = [(source, destination, top)], [], []
    async with Crew(_FILES_AT_ONCE) as working:
        while waiting:
            guest, host, info = waiting.pop()
            if info.type == "directory":
                if os.path.islink(host) or not os.path.isdir(host):
                    os.mkdir(host, 0o700)
                folders.append((host, info))
                async for entry in files.entries(guest, user=user):
                    waiting.append((posixpath.join(guest, entry.name), _inside(host, entry.name), entry))
                    if len(waiting) + copied.entries + len(copied.skipped) > _MAX_ENTRIES_OUT:
                        raise VMError("QUOTA_EXCEEDED", f"{source!r} has over {_MAX_ENTRIES_OUT} entries: copy parts")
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
    for host, info in reversed(folders):
        _set_attributes(host, info)
    return copied


def _check_source(path: str, directory: bool, regular: bool, recursive: bool) -> None:
    if directory and not recursive:
        raise invalid("recursive", f"is needed, since {path!r} is a folder")
    if not (directory or regular):
        raise invalid("source", f"is {path!r}, which is neither a regular file nor a folder")


def _inside(folder: str, name: str) -> str:
    if name in ("", ".", "..") or "\0" in name or os.path.basename(name) != name:
        raise broken(f"it listed an entry named {name[:200]!r}")
    return os.path.join(folder, name)


def _set_attributes(path: str, info: FileInfo) -> None:
    # A guest does not get to make setuid programs on the host.
    os.chmod(path, info.mode & 0o777)
    os.utime(path, (info.modified_at.timestamp(),) * 2)
