"""The file operations of Pydantic AI that take more than one call of the client."""

import errno
import math
import os
import posixpath
import uuid
from pathlib import PurePosixPath

from pydantic_ai.workspaces import FileEntry

from .. import aio
from .._errors import VMError
from .._files.entry import child_path
from .._files.info import FileInfo
from .._tasks import await_shielded, background

# Linux's own bound on the links in one path.
_MAX_LINKS = 40


def to_entry(path: str, info: FileInfo) -> FileEntry:
    size = info.size if info.type == "file" else None
    return FileEntry(name=posixpath.basename(path), path=path, is_dir=info.type == "directory", size=size)


async def list_following_links(vm: aio.VM, folder: str, user: str | None) -> list[FileEntry]:
    entries = []
    for info in await vm.files.list(folder, user=user):
        path = child_path(folder.rstrip("/"), info.name)
        followed = await _stat_if_there(vm, path, user, follow=True) if info.type == "symlink" else None
        entries.append(to_entry(path, followed or info))
    return entries


async def remove_unless_it_holds(vm: aio.VM, path: str, working_dir: str, user: str | None) -> None:
    is_folder = (await vm.files.stat(path, follow=False, user=user)).type == "directory"
    if is_folder and PurePosixPath(working_dir).is_relative_to(await vm.files.realpath(path, user=user)):
        raise ValueError(f"{path!r} is the working directory or holds it, so it cannot be removed")
    await vm.files.remove(path, recursive=True, user=user)


async def resolve_what_exists(vm: aio.VM, path: str, user: str | None) -> str:
    """Works like `os.path.realpath`. The agent resolves only existing paths, so any other is walked name by name."""
    try:
        return await vm.files.realpath(path, user=user)
    except VMError as error:
        if not error.detail.errno:
            raise
    resolved = "/" if path.startswith("/") else await vm.files.realpath(".", user=user)
    ahead, links = path.split("/"), 0
    while ahead:
        step = posixpath.normpath(posixpath.join(resolved, ahead.pop(0)))
        info = await _stat_if_there(vm, step, user, follow=False)
        if not info or not info.link_target:
            resolved = step
        elif (links := links + 1) > _MAX_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        else:
            ahead[:0] = info.link_target.split("/")
            resolved = "/" if info.link_target.startswith("/") else resolved
    return resolved


async def copy_into_place(vm: aio.VM, source: str, destination: str, user: str | None) -> None:
    """Copies to a temporary name beside the destination and renames it, so the destination changes in one step."""
    copy = posixpath.join(posixpath.dirname(destination), f".guestwire-copy-{uuid.uuid4().hex}")
    try:
        argv = ["cp", "-a", "--", source, copy]
        result = await vm.exec(argv, user=user, env={"LC_ALL": "C"}, timeout=math.inf, on_overflow="truncate")
        if not result.ok:
            # Callers distinguish path errors by their class, and cp reports the errno only in its message.
            problem = result.stderr_text.partition("\n")[0]
            number = next((each for each in errno.errorcode if problem.endswith(f": {os.strerror(each)}")), errno.EIO)
            raise OSError(number, problem or f"cp {result.exit}")
        await vm.files.move(copy, destination, user=user)
    except BaseException as error:
        if not isinstance(error, ConnectionError):
            await await_shielded(background(vm.files.remove(copy, recursive=True, ignore_missing=True, user=user)))
        raise


async def _stat_if_there(vm: aio.VM, path: str, user: str | None, *, follow: bool) -> FileInfo | None:
    """Returns None for any error about the path, such as a loop of links. A lost guest still raises."""
    try:
        return await vm.files.stat(path, follow=follow, user=user)
    except VMError as error:
        if not error.detail.errno:
            raise
        return None
