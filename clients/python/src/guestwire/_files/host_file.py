"""Puts a file on the host.

Its content is first written whole under a hidden name. That draft is given the old file's owner, mode and extended
attributes, and then its name. Where that would change more than the content, or on a system other than Linux, the
content is copied into the old file instead, as cp does.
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

from .._tasks import to_its_end
from .entry import Entry

_BLOCK_BYTES = 4096
_ZEROS = bytes(_BLOCK_BYTES)
_COPY_BYTES = 1 << 20
# What a folder answers when it takes no new file, though a file in it may be writable.
_CLOSED_FOLDER = (errno.EACCES, errno.EPERM, errno.EROFS)
_ACL = "system.posix_acl_access"
# The first would give the guest's content special rights, and the others are hashes of the old content.
_NOT_FOR_NEW_CONTENT = ("security.capability", "security.ima", "security.evm")


async def place_file(path: str, entry: Entry, content: AsyncIterable[bytes], *, in_tree: bool) -> int:
    """Returns the size. The entry's mode is for a new file."""
    with _drafting(path, entry, in_tree) as (draft, finish):
        size = 0
        async for data in content:
            await to_its_end(functools.partial(_write, draft, data, size, entry.sparse))
            size += len(data)
        await to_its_end(lambda: finish(size))
        return size


def place_small_file(path: str, entry: Entry, data: bytes) -> None:
    """As `place_file`, for a file in a tree. It blocks."""
    with _drafting(path, entry, in_tree=True) as (draft, finish):
        _write(draft, data, 0, entry.sparse)
        finish(len(data))


def place_link(path: str, entry: Entry) -> None:
    """It cannot replace a folder."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    os.symlink(entry.target, path)
    if os.utime in os.supports_follow_symlinks:
        os.utime(path, ns=(entry.modified_ns,) * 2, follow_symlinks=False)


@contextlib.contextmanager
def _drafting(path: str, entry: Entry, in_tree: bool) -> Iterator[tuple[BinaryIO, Callable[[int], None]]]:
    """Yields the draft, and a function that takes its size and puts it in place."""
    times, sparse = (entry.modified_ns,) * 2, entry.sparse
    old = os.lstat(path) if os.path.isfile(path) and not os.path.islink(path) else None
    # A file's other hard links are parted from it in a tree, where the guest chooses the names and those links may lie
    # outside the destination. So are those of a read-only file, which is an entry of a shared store, such as git's.
    kept = old if old and (old.st_nlink == 1 or (not in_tree and old.st_mode & 0o222)) else None
    beside = True
    try:
        descriptor, hidden = tempfile.mkstemp(prefix=".guestwire-", dir=os.path.dirname(path) or ".")
    except OSError as error:
        if not kept or error.errno not in _CLOSED_FOLDER:
            raise OSError(error.errno, error.strerror, path) from None
        (descriptor, hidden), beside = tempfile.mkstemp(prefix=".guestwire-"), False

    def copy_into(kept: os.stat_result, size: int) -> OSError | None:
        with open(hidden, "rb") as draft:
            failed = _overwrite(path, kept, draft, size, sparse)
        if not failed:
            # Only its owner may set a file's time.
            attempt(lambda: os.utime(path, ns=times))
        return failed

    def finish(draft: BinaryIO, size: int) -> None:
        draft.truncate(size)
        draft.close()
        os.utime(hidden, ns=times)
        if not old:
            os.chmod(hidden, entry.mode)
        alike = not old or (beside and _imitate(hidden, path, old))
        if kept and (not alike or kept.st_nlink > 1):
            if not (failed := copy_into(kept, size)):
                return
            if not beside:
                raise failed
        try:
            os.replace(hidden, path)
        except OSError as error:
            # A mount point is EBUSY.
            if failed := copy_into(kept, size) if kept and error.errno == errno.EBUSY else error:
                raise failed from None

    try:
        with open(descriptor, "r+b") as draft:
            yield draft, functools.partial(finish, draft)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(hidden)


def attempt(call: Callable[[], object]) -> bool:
    """For a call that only a file's owner may make. False if it failed."""
    try:
        call()
    except OSError:
        return False
    return True


def _imitate(draft: str, path: str, old: os.stat_result) -> bool:
    """False if the draft could not be made just like the old file. It is then no more open to the group than that."""
    same_group = not hasattr(os, "chown") or attempt(lambda: os.chown(draft, -1, old.st_gid))
    same_owner = not hasattr(os, "chown") or attempt(lambda: os.chown(draft, old.st_uid, -1))
    same_attributes = sys.platform == "linux" and attempt(lambda: _copy_extended_attributes(path, draft))
    # Under Linux's ACLs the group's bits are the most that any entry allows, which may be more than the group has.
    group_is_safe = same_group and (same_attributes or sys.platform != "linux")
    # The owner may always read it, since it may yet be copied into the old file.
    os.chmod(draft, old.st_mode & (0o777 if group_is_safe else 0o707) | stat.S_IRUSR)
    return same_group and same_owner and same_attributes and bool(old.st_mode & stat.S_IRUSR)


def _copy_extended_attributes(source: str, draft: str) -> None:
    try:
        wanted, present = os.listxattr(source, follow_symlinks=False), os.listxattr(draft)
    except OSError as error:
        if error.errno == errno.EOPNOTSUPP:
            return
        raise
    # A new file inherits its folder's default ACL, which the old one may not have.
    if _ACL in present and _ACL not in wanted:
        os.removexattr(draft, _ACL)
    # Setting the ACL changes the mode, and may take away the right to set the others, so it comes last.
    for name in sorted(set(wanted).difference(_NOT_FOR_NEW_CONTENT), key=_ACL.__eq__):
        value = os.getxattr(source, name, follow_symlinks=False)
        # A user may not set a security label, but the new file often has the right one already.
        if name not in present or os.getxattr(draft, name) != value:
            os.setxattr(draft, name, value)


def _overwrite(path: str, old: os.stat_result, draft: BinaryIO, size: int, sparse: bool) -> OSError | None:
    """A failure that it raises has left the old content.

    One that it returns calls for the draft to take the file's place: the file is a running program, which nobody may
    write, or its old content is gone.
    """

    def copy(file: BinaryIO, start: int, end: int) -> None:
        draft.seek(start)
        for at in range(start, end, _COPY_BYTES):
            _write(file, draft.read(min(_COPY_BYTES, end - at)), at, sparse)

    spoilt = False
    try:
        with open(_open_old(path, stat.S_IMODE(old.st_mode)), "wb", buffering=0) as file:
            # The guest's content must not run with the rights of the file's owner.
            if old.st_mode & 0o6000:
                attempt(lambda: os.chmod(file.fileno(), old.st_mode & 0o777))
            # What lies past the old end goes first, so that a full disk leaves the old content.
            overlap = size if sparse else min(os.fstat(file.fileno()).st_size, size)
            try:
                copy(file, overlap, size)
            except OSError:
                file.truncate(overlap)
                raise
            spoilt = True
            # Not every system can make a hole in a file, other than by cutting it short.
            if sparse:
                file.truncate(0)
            copy(file, 0, overlap)
            file.truncate(size)
    except OSError as error:
        if spoilt or error.errno == errno.ETXTBSY:
            return error
        raise
    return None


def _open_old(path: str, mode: int) -> int:
    """A read-only file of the user's own, as an earlier copy leaves, is writable for as long as it takes to open it."""
    unlocked = not mode & stat.S_IWUSR and attempt(lambda: os.chmod(path, mode | stat.S_IWUSR))
    try:
        return os.open(path, os.O_WRONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0))
    finally:
        if unlocked:
            os.chmod(path, mode)


def _write(file: BinaryIO, data: bytes, offset: int, sparse: bool) -> None:
    """If `sparse`, it leaves out each block of zeros, so the file's size must be set afterwards."""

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
