"""Reads a host folder's ignore rules, as Scan in sync.proto does in the guest."""

import codecs
import errno
import os
import stat

from ..._tables import MAX_RULES_BYTES


def read_rules(folder: str, *, is_repository: bool) -> bytes:
    own = _read(os.path.join(folder, ".gitignore"), follow=False)
    excluded = _read(os.path.join(_git_folder(folder), "info", "exclude")) if is_repository else b""
    return excluded + b"\n" + own if excluded else own


def read_parents(top: str) -> list[tuple[bytes, bytes]]:
    """Returns the folders from the root of the enclosing repository down to the parent of `top`.

    Each is a pair of its rules and the name of its child that leads to `top`. The list is empty outside a repository.
    """
    steps: list[tuple[str, str]] = []
    folder = os.path.realpath(top)
    while not os.path.lexists(os.path.join(folder, ".git")):
        folder, child = os.path.split(folder)
        if not child:
            return []
        steps.insert(0, (folder, child))
    return [(read_rules(each, is_repository=each == folder), os.fsencode(child)) for each, child in steps]


def _git_folder(root: str) -> str:
    """Returns the folder with the repository's own files. In a submodule or a linked work tree, ".git" points to it."""
    folder = os.path.join(root, ".git")
    if (pointer := _read(folder)).startswith(b"gitdir: "):
        folder = os.path.join(root, _first_line(pointer.removeprefix(b"gitdir: ")))
    common = _first_line(_read(os.path.join(folder, "commondir")))
    return os.path.join(folder, common) if common else folder


def _first_line(text: bytes) -> str:
    return os.fsdecode(text.partition(b"\n")[0].partition(b"\0")[0].rstrip(b"\r"))


def _read(path: str, *, follow: bool = True) -> bytes:
    """Returns a file's content without its byte order mark, or b"" if no regular file is at the path."""
    try:
        if not stat.S_ISREG(os.stat(path, follow_symlinks=follow).st_mode):
            return b""
        with open(path, "rb") as file:
            text = file.read(MAX_RULES_BYTES + 1)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise
        return b""
    if len(text) > MAX_RULES_BYTES:
        raise OSError(errno.EFBIG, f"Its rules are over {MAX_RULES_BYTES} bytes", path)
    return text.removeprefix(codecs.BOM_UTF8)
