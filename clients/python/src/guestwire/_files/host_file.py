"""Writes a file on the host so that a failed copy leaves the old content.

The content first goes into a temporary file with a hidden name. That file gets the old file's owner, mode and extended
attributes, and is then renamed over it.

Sometimes a rename would change more than the content: the metadata cannot be reproduced (as on any system but Linux),
the file has other hard links or is a mount point, or its folder is read-only. The temporary file is then copied into
the old file instead, as cp does.
"""

import contextlib
import errno
import functools
import os
import stat
import sys
import tempfile
from collections.abc import AsyncIterable, Callable, Iterator
from typing import BinaryIO

from .._tasks import finish_on_thread
from .entry import Entry

_BLOCK_BYTES = 4096
_ZEROS = bytes(_BLOCK_BYTES)
_COPY_BYTES = 1 << 20
# The errnos from a folder in which no file can be created, although an existing file in it may be writable.
_READ_ONLY_FOLDER = (errno.EACCES, errno.EPERM, errno.EROFS)
_ACL = "system.posix_acl_access"
# These are never copied. The first would give the guest's content privileges, and the others hash the old content.
_NOT_FOR_NEW_CONTENT = ("security.capability", "security.ima", "security.evm")


async def place_file(path: str, entry: Entry, content: AsyncIterable[bytes], *, in_tree: bool) -> int:
    """Writes the content and returns its size. The entry's mode applies only to a new file."""
    with _temporary_file(path, entry, in_tree) as (temp, finish):
        size = 0
        async for data in content:
            await finish_on_thread(functools.partial(_write, temp, data, size, entry.sparse))
            size += len(data)
        await finish_on_thread(lambda: finish(size))
        return size


def place_small_file(path: str, entry: Entry, data: bytes) -> None:
    """A blocking form of `place_file`, for a small file inside a tree."""
    with _temporary_file(path, entry, in_tree=True) as (temp, finish):
        _write(temp, data, 0, entry.sparse)
        finish(len(data))


def place_link(path: str, entry: Entry) -> None:
    """Creates a symbolic link. It replaces a file or a link, but cannot replace a folder."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    os.symlink(entry.target, path)
    if os.utime in os.supports_follow_symlinks:
        os.utime(path, ns=(entry.modified_ns,) * 2, follow_symlinks=False)


@contextlib.contextmanager
def _temporary_file(path: str, entry: Entry, in_tree: bool) -> Iterator[tuple[BinaryIO, Callable[[int], None]]]:
    """Yields the temporary file, and a function that takes its final size and puts it in place."""
    times, sparse = (entry.modified_ns,) * 2, entry.sparse
    old = os.lstat(path) if os.path.isfile(path) and not os.path.islink(path) else None
    # A file with other hard links is normally overwritten in place, but is replaced in two cases. Inside a tree, the
    # guest chooses the names, and the other links may lie outside the destination. And a read-only file is probably an
    # object in a shared store, such as git's. `kept` is the old file if it may be overwritten.
    kept = old if old and (old.st_nlink == 1 or (not in_tree and old.st_mode & 0o222)) else None
    beside = True
    try:
        descriptor, hidden = tempfile.mkstemp(prefix=".guestwire-", dir=os.path.dirname(path) or ".")
    except OSError as error:
        if not kept or error.errno not in _READ_ONLY_FOLDER:
            raise OSError(error.errno, error.strerror, path) from None
        (descriptor, hidden), beside = tempfile.mkstemp(prefix=".guestwire-"), False

    def copy_into(kept: os.stat_result, size: int) -> OSError | None:
        with open(hidden, "rb") as temp:
            failed = _overwrite(path, kept, temp, size, sparse)
        if not failed:
            # A refusal is ignored, because only a file's owner may set its time.
            succeeds(lambda: os.utime(path, ns=times))
        return failed

    def finish(temp: BinaryIO, size: int) -> None:
        temp.truncate(size)
        temp.close()
        os.utime(hidden, ns=times)
        if not old:
            os.chmod(hidden, entry.mode)
        same_metadata = not old or (beside and _copy_metadata(hidden, path, old))
        if kept and (not same_metadata or kept.st_nlink > 1):
            if not (failed := copy_into(kept, size)):
                return
            if not beside:
                raise failed
        try:
            os.replace(hidden, path)
        except OSError as error:
            # Renaming onto a mount point fails with EBUSY. The file is then overwritten in place.
            if failed := copy_into(kept, size) if kept and error.errno == errno.EBUSY else error:
                raise failed from None

    try:
        with open(descriptor, "r+b") as temp:
            yield temp, functools.partial(finish, temp)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(hidden)


def succeeds(call: Callable[[], object]) -> bool:
    """Runs a call that may be refused, such as one that only a file's owner may make. Returns whether it succeeded."""
    try:
        call()
    except OSError:
        return False
    return True


def _copy_metadata(temp: str, path: str, old: os.stat_result) -> bool:
    """Gives the temporary file the old file's owner, group, attributes and mode. Returns whether that fully worked.

    If it did not, the file still grants its group no more access than the old one did.
    """
    same_group = not hasattr(os, "chown") or succeeds(lambda: os.chown(temp, -1, old.st_gid))
    same_owner = not hasattr(os, "chown") or succeeds(lambda: os.chown(temp, old.st_uid, -1))
    same_attributes = sys.platform == "linux" and succeeds(lambda: _copy_extended_attributes(path, temp))
    # With a Linux ACL, the group bits are the ACL's mask, which may allow more than the owning group really has.
    group_is_safe = same_group and (same_attributes or sys.platform != "linux")
    # The owner must be able to read the temporary file, since it may still have to be copied into the old file.
    os.chmod(temp, old.st_mode & (0o777 if group_is_safe else 0o707) | stat.S_IRUSR)
    return same_group and same_owner and same_attributes and bool(old.st_mode & stat.S_IRUSR)


def _copy_extended_attributes(source: str, temp: str) -> None:
    try:
        wanted, present = os.listxattr(source, follow_symlinks=False), os.listxattr(temp)
    except OSError as error:
        if error.errno == errno.EOPNOTSUPP:
            return
        raise
    # A new file inherits its folder's default ACL, which the old one may not have.
    if _ACL in present and _ACL not in wanted:
        os.removexattr(temp, _ACL)
    # Set the ACL last, because that changes the mode, which may remove the permission to set the others.
    for name in sorted(set(wanted).difference(_NOT_FOR_NEW_CONTENT), key=_ACL.__eq__):
        value = os.getxattr(source, name, follow_symlinks=False)
        # A user may not be allowed to set a security label, so skip an attribute that already has the right value.
        if name not in present or os.getxattr(temp, name) != value:
            os.setxattr(temp, name, value)


def _overwrite(path: str, old: os.stat_result, temp: BinaryIO, size: int, sparse: bool) -> OSError | None:
    """Copies the temporary file into the old file. If it raises, the old content is intact.

    If it returns an error, the caller should rename the temporary file over the old one instead: either the old file is
    a running program, which cannot be written, or its content is already damaged.
    """

    def copy(file: BinaryIO, start: int, end: int) -> None:
        temp.seek(start)
        for at in range(start, end, _COPY_BYTES):
            _write(file, temp.read(min(_COPY_BYTES, end - at)), at, sparse)

    damaged = False
    try:
        with open(_open_old(path, stat.S_IMODE(old.st_mode)), "wb", buffering=0) as file:
            # Clear setuid and setgid first, so that content from the guest cannot run with the rights of the file's
            # owner.
            if old.st_mode & 0o6000:
                succeeds(lambda: os.chmod(file.fileno(), old.st_mode & 0o777))
            # Write the part beyond the old end of the file first, so that a full disk leaves the old content intact.
            overlap = size if sparse else min(os.fstat(file.fileno()).st_size, size)
            try:
                copy(file, overlap, size)
            except OSError:
                file.truncate(overlap)
                raise
            damaged = True
            # Not every system can punch holes, so a sparse file is emptied and then written sparsely.
            if sparse:
                file.truncate(0)
            copy(file, 0, overlap)
            file.truncate(size)
    except OSError as error:
        if damaged or error.errno == errno.ETXTBSY:
            return error
        raise
    return None


def _open_old(path: str, mode: int) -> int:
    """Opens the old file for writing.

    A read-only file, as after a copy, is made writable just for the open.
    """
    unlocked = not mode & stat.S_IWUSR and succeeds(lambda: os.chmod(path, mode | stat.S_IWUSR))
    try:
        return os.open(path, os.O_WRONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0))
    finally:
        if unlocked:
            os.chmod(path, mode)


def _write(file: BinaryIO, data: bytes, offset: int, sparse: bool) -> None:
    """Writes at an offset. If `sparse`, it skips blocks of zeros, so the caller must set the file's size afterwards."""

    def put(start: int, end: int) -> None:
        while start < end:
            file.seek(offset + start)
            start += file.write(memoryview(data)[start:end])

    start = at = 0
    while sparse and at < len(data):
        end = min(len(data), at + _BLOCK_BYTES - (offset + at) % _BLOCK_BYTES)
        if _ZEROS.startswith(data[at:end]):
            put(start, at)
            start = end
        at = end
    put(start, len(data))
