import dataclasses
import os
import re
import stat
from typing import Literal

from google.protobuf.timestamp_pb2 import Timestamp

from .._errors import broken
from ..v1 import files_pb2 as pb
from .host_source import has_holes
from .info import FILE_TYPES, to_text

Kind = Literal["file", "directory", "symlink", "other"]

KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}
BILLION = 1_000_000_000
# How long a copy or a sync may take to restore the modes of folders after a failure or a cancellation.
RESTORE_MODES_SECONDS = 30

# Names that could escape a folder. Windows also treats "\" and ":" as separators, drops a trailing dot or space, and
# has device names such as NUL in every folder.
_UNSAFE_NAME = re.compile(
    r"(?i)\A\Z|[/\0\\:]|[. ]\Z|\A(con|prn|aux|nul|com\d|lpt\d)(\.|\Z)" if os.name == "nt" else r"\A\.{0,2}\Z|[/\0]"
)
# PATH_MAX. It also stops a guest that invents an endlessly deep tree.
_MAX_PATH_LENGTH = 4096


@dataclasses.dataclass(slots=True)
class Entry:
    """A file, folder or link in the tree of a copy or a sync, on either side."""

    path: str
    """The path from the top of the tree, as "/a/b". It is empty for the top itself."""
    kind: Kind
    size: int
    mode: int
    modified_ns: int
    sparse: bool = False
    target: str = ""
    """A symbolic link's target."""
    stamped: bool = False
    """True if the time was set explicitly after the write, as a sync does. A later write cannot leave the same time."""
    shared: bool = False
    """True for a file with other hard links, which may lie outside the tree."""

    @property
    def modified_at(self) -> Timestamp:
        return to_timestamp(self.modified_ns)


def to_timestamp(time_ns: int) -> Timestamp:
    return Timestamp(seconds=time_ns // BILLION, nanos=time_ns % BILLION)


def host_entry(top: str, path: str, found: os.stat_result) -> Entry:
    kind = KINDS.get(stat.S_IFMT(found.st_mode), "other")
    entry = Entry(path, kind, 0, stat.S_IMODE(found.st_mode), found.st_mtime_ns)
    if kind == "file":
        entry.size, entry.sparse = found.st_size, has_holes(found)
        entry.stamped, entry.shared = found.st_ctime_ns != found.st_mtime_ns, found.st_nlink > 1
    elif kind == "symlink":
        entry.target = os.readlink(top + path)
    return entry


def guest_entry(path: str, info: pb.FileInfo) -> Entry:
    kind: Kind = FILE_TYPES[info.type] if FILE_TYPES.get(info.type) in KINDS.values() else "other"
    modified_ns = info.modified_at.seconds * BILLION + info.modified_at.nanos % BILLION
    entry = Entry(path, kind, info.size if kind == "file" else 0, info.mode & 0o7777, modified_ns, info.sparse)
    if kind == "symlink":
        entry.target = to_text(info.link_target, info.link_target_bytes)
    return entry


def child_path(folder: str, name: str) -> str:
    """Joins a folder and a name that the guest has listed, after checking that the name cannot escape the folder."""
    if _UNSAFE_NAME.search(name):
        raise broken(f"it listed an entry named {name[:200]!r}")
    if len(folder) + len(name) >= _MAX_PATH_LENGTH:
        raise broken(f"it listed a path of over {_MAX_PATH_LENGTH} bytes")
    return f"{folder}/{name}"


def is_proper_target(target: str) -> bool:
    return 0 < len(target) <= _MAX_PATH_LENGTH and "\0" not in target
