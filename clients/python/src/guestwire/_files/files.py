import builtins
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime
from typing import Any, TypeVar

from google.protobuf.message import Message

from .._errors import broken, failure, invalid
from .._keywords import names_nearest_keyword
from .._options import Name
from .._reader import Reader
from .._requests import random_id, timestamp
from .._tasks import awaitable_context
from .._wire.calls import Rpc
from .._wire.channel import Channel
from .._wire.codec import build
from ..v1 import files_pb2 as pb
from .changes import Changes
from .copy import Copied, copy_in, copy_out
from .download import Download
from .info import FileInfo, path_fields, to_file_info
from .upload import Content, upload

_MAX_READ_BYTES = 256 << 20
_PAGE_BYTES = 8 << 20
_MAX_LIST_BYTES = 512 << 20
_ENTRY_BYTES = 256
_MAX_EMPTY_PAGES = 1000

R = TypeVar("R", bound=Message)


class Files:
    """The guest's files. Every call outlasts a lost connection, and a change is made once.

    A relative path starts at the workspace. `user` is whose rights a call has: by default, the user that commands get.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._changes = Changes(channel)

    @names_nearest_keyword
    async def read(
        self,
        path: Name,
        *,
        offset: int = 0,
        length: int | None = None,
        max_bytes: int = _MAX_READ_BYTES,
        user: str | None = None,
    ) -> bytes:
        """A file, or a range of it. More than `max_bytes` is QUOTA_EXCEEDED."""
        content = bytearray()
        async with self.open(path, offset=offset, length=length, user=user) as reader:
            async for data in reader.chunks():
                content += data
                if len(content) > max_bytes:
                    problem = f"{os.fsdecode(path)!r} has over {max_bytes} bytes: raise max_bytes, or use open"
                    raise failure("QUOTA_EXCEEDED", problem, field="max_bytes", limit_value=max_bytes)
        return bytes(content)

    @names_nearest_keyword
    async def read_text(self, path: Name, *, max_bytes: int = _MAX_READ_BYTES, user: str | None = None) -> str:
        """As UTF-8. A file that is not UTF-8 is INVALID_ARGUMENT."""
        try:
            return (await self.read(path, max_bytes=max_bytes, user=user)).decode()
        except UnicodeDecodeError as error:
            problem = f"names a file that is not UTF-8 text at byte {error.start}: use read, which gives its bytes"
            raise invalid("path", problem) from None

    @awaitable_context
    @names_nearest_keyword
    async def open(self, path: Name, *, offset: int = 0, length: int | None = None, user: str | None = None) -> Reader:
        """For reading a file of any size. If what was read changes before the end, that is INTERRUPTED."""
        request = build(pb.ReadRequest, offset=offset, length=length, **path_fields(self._channel, user, path=path))
        download = Download(self._channel, request)
        await download.begin()
        return Reader(download.pull, download.close)

    @names_nearest_keyword
    async def write(
        self,
        path: Name,
        content: Content,
        *,
        mode: int | None = None,
        modified_at: datetime | None = None,
        create_parents: bool = False,
        exclusive: bool = False,
        sync: bool = False,
        user: str | None = None,
    ) -> FileInfo:
        """Creates a file, or replaces its content and nothing else about it. After a failure it has the old content.

        `content` is text, bytes, an open binary file or an iterable of pieces. The mode defaults to that of the file
        that is replaced, or 0o644. With `sync` it returns only when the file would outlast a power cut.
        """
        request = build(
            pb.WriteRequest,
            mode=mode,
            modified_at=timestamp(modified_at) if modified_at else None,
            create_parents=create_parents,
            exclusive=exclusive,
            sync=sync,
            **path_fields(self._channel, user, path=path),
        )
        return to_file_info(await upload(self._changes, request, content))

    @names_nearest_keyword
    async def stat(self, path: Name, *, follow: bool = True, user: str | None = None) -> FileInfo:
        request = build(pb.StatRequest, no_follow=not follow, **path_fields(self._channel, user, path=path))
        answer = await self._channel.call(Rpc.stat, request)
        if not answer.HasField("file"):
            raise broken("its answer describes no file")
        return to_file_info(answer.file)

    @names_nearest_keyword
    async def list(self, path: Name = ".", *, user: str | None = None) -> builtins.list[FileInfo]:
        """Every entry of a directory, by name. Symbolic links are not followed."""
        entries, weight = [], 0
        async for entry in self.entries(path, user=user):
            entries.append(entry)
            weight += _ENTRY_BYTES + len(entry.name) + len(entry.link_target or "")
            if weight > _MAX_LIST_BYTES:
                raise failure("QUOTA_EXCEEDED", f"{os.fsdecode(path)!r} has over {len(entries)} entries: use entries")
        return entries

    async def entries(
        self, path: Name = ".", *, page_size: int | None = None, user: str | None = None
    ) -> AsyncIterator[FileInfo]:
        """As `list`, fetched a page at a time."""
        request = build(pb.ListDirectoryRequest, page_size=page_size, **path_fields(self._channel, user, path=path))
        empty_pages = 0
        while True:
            page = await self._channel.call(Rpc.list_directory, request, data_bytes=_PAGE_BYTES)
            for entry in page.entries:
                yield to_file_info(entry)
            if not page.next_page_token:
                return
            empty_pages = 0 if page.entries else empty_pages + 1
            if page.next_page_token == request.page_token or empty_pages > _MAX_EMPTY_PAGES:
                raise broken("its list of a directory gets nowhere")
            request.page_token = page.next_page_token

    @names_nearest_keyword
    async def make_directory(
        self, path: Name, *, mode: int | None = None, create_parents: bool = False, user: str | None = None
    ) -> None:
        """With `create_parents` it is `mkdir -p`."""
        await self._change(
            Rpc.make_directory, pb.MakeDirectoryRequest, user, {"path": path}, mode=mode, create_parents=create_parents
        )

    @names_nearest_keyword
    async def make_symlink(self, path: Name, target: Name, *, user: str | None = None) -> None:
        """Makes `path` a link to `target`, replacing anything there but a directory."""
        await self._change(Rpc.make_symlink, pb.MakeSymlinkRequest, user, {"path": path, "target": target})

    @names_nearest_keyword
    async def set_attributes(
        self, path: Name, *, mode: int | None = None, modified_at: datetime | None = None, user: str | None = None
    ) -> None:
        time = timestamp(modified_at) if modified_at else None
        await self._change(
            Rpc.set_attributes, pb.SetAttributesRequest, user, {"path": path}, mode=mode, modified_at=time
        )

    @names_nearest_keyword
    async def move(self, path: Name, destination: Name, *, exclusive: bool = False, user: str | None = None) -> None:
        """Renames, or copies and removes between file systems. It replaces the destination unless `exclusive`."""
        await self._change(
            Rpc.move, pb.MoveRequest, user, {"path": path, "destination": destination}, exclusive=exclusive
        )

    @names_nearest_keyword
    async def remove(
        self, path: Name, *, recursive: bool = False, ignore_missing: bool = False, user: str | None = None
    ) -> None:
        await self._change(
            Rpc.remove, pb.RemoveRequest, user, {"path": path}, recursive=recursive, ignore_missing=ignore_missing
        )

    @names_nearest_keyword
    async def copy_in(
        self, host_path: Name, guest_path: Name, *, recursive: bool = False, user: str | None = None
    ) -> Copied:
        """Copies a file, a tree or a pipe: into the destination, if that is a folder. What exists keeps its mode."""
        return await copy_in(self, self._changes, os.fsdecode(host_path), os.fsdecode(guest_path), recursive, user)

    @names_nearest_keyword
    async def copy_out(
        self, guest_path: Name, host_path: Name, *, recursive: bool = False, user: str | None = None
    ) -> Copied:
        """As `copy_in`. Nothing that the guest sends can make it write outside the destination."""
        return await copy_out(self, os.fsdecode(guest_path), os.fsdecode(host_path), recursive, user)

    async def _change(
        self,
        method: Callable[[Rpc, R], Awaitable[Message]],
        kind: type[R],
        user: str | None,
        paths: dict[str, Name],
        **fields: Any,
    ) -> None:
        """The id makes it safe to repeat."""
        request = build(kind, id=random_id(), **path_fields(self._channel, user, **paths), **fields)
        await self._changes.send(method, lambda: request)
