import dataclasses
from datetime import datetime
from typing import Any, Literal, TypeVar

from .._convert import names_of, to_time
from .._errors import broken
from .._options import Name
from .._requests import to_name
from .._wire.channel import Channel
from ..v1 import files_pb2

FILE_TYPES = names_of(files_pb2.FileType)

FileType = Literal["file", "directory", "symlink", "fifo", "socket", "character_device", "block_device", "unknown"]


@dataclasses.dataclass(frozen=True, slots=True)
class FileInfo:
    """The metadata of a file, folder or link in the guest."""

    name: str
    """The last part of the path. Bytes that are not UTF-8 are escaped as by `os.fsdecode`, so you can pass it back."""
    type: FileType
    size: int
    """The size in bytes. For a file in /proc or /sys, it is unrelated to the length of the content."""
    mode: int
    """The permission bits (the low 12 bits of the mode), such as 0o644."""
    uid: int
    gid: int
    modified_at: datetime
    link_target: str | None
    sparse: bool = False
    """True if the file takes less disk space than its size, as a file with holes does."""
    version: str | None = dataclasses.field(default=None, compare=False)
    """An opaque value for `if_version`. Only `stat`, `write` and `edit` set it, and only for a regular file."""


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class FoundFile(FileInfo):
    path: str
    """The path relative to the searched folder. Bytes that are not UTF-8 are escaped as by `os.fsdecode`."""
    errno: str | None
    """Why this folder could not be searched, such as "EACCES". Such a folder is reported even if it does not match."""


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class EditedFile(FileInfo):
    replaced: int
    """How many occurrences were replaced."""


F = TypeVar("F", bound=FileInfo)


def to_file_info(message: files_pb2.FileInfo, version: str = "") -> FileInfo:
    return _describe(FileInfo, message, version=version or None)


def to_found_file(message: files_pb2.FoundFile) -> FoundFile:
    path = to_text(message.path, message.path_bytes)
    return _describe(FoundFile, message.file, path=path, errno=message.errno or None)


def to_edited_file(answer: files_pb2.EditResponse) -> EditedFile:
    return _describe(EditedFile, answer.file, version=answer.version or None, replaced=answer.replaced)


def to_text(text: str, exact: bytes) -> str:
    """Joins the two fields of a name. `exact` holds its bytes, and is set only if the name is not UTF-8."""
    return exact.decode(errors="surrogateescape") or text


def check_inside(path: str) -> None:
    """Checks that a relative path from the guest cannot escape its folder, since a caller may use it on the host."""
    if any(part in ("", ".", "..") or "\0" in part for part in path.split("/")):
        raise broken(f"it gave the path {path[:200]!r}, which is not inside the folder that was asked about")


def _describe(kind: type[F], message: files_pb2.FileInfo, **more: Any) -> F:
    return kind(
        name=to_text(message.name, message.name_bytes),
        type=FILE_TYPES.get(message.type, "unknown"),
        size=message.size,
        mode=message.mode,
        uid=message.uid,
        gid=message.gid,
        modified_at=to_time(message.modified_at),
        link_target=to_text(message.link_target, message.link_target_bytes) or None,
        sparse=message.sparse,
        **more,
    )


def path_fields(channel: Channel, user: str | None, **paths: Name) -> dict[str, Any]:
    """Returns the request fields for the user and for each path, as text if it is UTF-8 and otherwise as bytes."""
    if user is not None:
        channel.need("user")
    names = {field: to_name(field, path) for field, path in paths.items()}
    return {"user": user, **{f if isinstance(name, str) else f"{f}_bytes": name for f, name in names.items()}}
