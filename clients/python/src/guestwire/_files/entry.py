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

# Windows also takes "\" and ":" for separators, drops a dot or a space at the end, and has devices in every folder.
_UNSAFE_NAME = re.compile(
    r"(?i)\A\Z|[/\0\\:]|[. ]\Z|\A(con|prn|aux|nul|com\d|lpt\d)(\.|\Z)" if os.name == "nt" else r"\A\.{0,2}\Z|[/\0]"
)
# PATH_MAX, which also ends a tree that has no bottom.
_MAX_PATH_LENGTH = 4096


@dataclasses.dataclass(slots=True)
class Entry:
    """What a copy or a sync knows of one thing in a tree, on either side."""

    path: str
    """From the top of the tree: empty, or "/a/b"."""
    kind: Kind
    size: int
    mode: int
    modified_ns: int
    sparse: bool = False
    target: str = ""
    """Of a link."""
    stamped: bool = False
    """Its time was set after it was written, as a sync does. So a later write cannot have left the same time."""
    shared: bool = False
    """A file that has other hard links, which may lie outside the tree."""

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
    """For a name that the guest has listed, which is not trusted."""
    if _UNSAFE_NAME.search(name):
        raise broken(f"it listed an entry named {name[:200]!r}")
    if len(folder) + len(name) >= _MAX_PATH_LENGTH:
        raise broken(f"it listed a path of over {_MAX_PATH_LENGTH} bytes")
    return f"{folder}/{name}"


def is_proper_target(target: str) -> bool:
    return 0 < len(target) <= _MAX_PATH_LENGTH and "\0" not in target
