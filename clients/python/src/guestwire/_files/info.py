import dataclasses
from datetime import datetime
from typing import Any, Literal

from .._convert import names_of, to_time
from .._options import Name
from .._requests import to_name
from .._wire.channel import Channel
from ..v1 import files_pb2

_TYPES = names_of(files_pb2.FileType)


@dataclasses.dataclass(frozen=True, slots=True)
class FileInfo:
    name: str
    """The last part of the path. Bytes that are not UTF-8 are escaped as by `os.fsdecode`, so it can be passed back."""
    type: Literal["file", "directory", "symlink", "fifo", "socket", "character_device", "block_device", "unknown"]
    size: int
    """Says nothing of the content of a file in /proc or /sys."""
    mode: int
    """The low 12 bits, such as 0o644."""
    uid: int
    gid: int
    modified_at: datetime
    link_target: str | None
    sparse: bool = False
    """A file that takes less room on its disk than its size, as one with holes does."""


def to_file_info(message: files_pb2.FileInfo) -> FileInfo:
    return FileInfo(
        name=message.name_bytes.decode(errors="surrogateescape") or message.name,
        type=_TYPES.get(message.type, "unknown"),
        size=message.size,
        mode=message.mode,
        uid=message.uid,
        gid=message.gid,
        modified_at=to_time(message.modified_at),
        link_target=message.link_target_bytes.decode(errors="surrogateescape") or message.link_target or None,
        sparse=message.sparse,
    )


def path_fields(channel: Channel, user: str | None, **paths: Name) -> dict[str, Any]:
    """The user, and each path in its text or its bytes form."""
    if user is not None:
        channel.need("user")
    names = {field: to_name(field, path) for field, path in paths.items()}
    return {"user": user, **{f if isinstance(name, str) else f"{f}_bytes": name for f, name in names.items()}}
