from __future__ import annotations

import builtins
import codecs
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from google.protobuf.message import Message

from .._errors import VMError, broken, failure, host_errors, invalid
from .._keywords import names_nearest_keyword
from .._options import Data, Name
from .._reader import Reader
from .._requests import check_text, choice, one_or_many, random_id, timestamp, to_bytes
from .._tasks import awaitable_context
from .._wire.calls import Rpc
from .._wire.channel import Channel
from .._wire.codec import build
from ..v1 import files_pb2 as pb
from ..v1 import watch_pb2
from .batches import Batches
from .changes import Changes
from .copy import Copied, copy_in, copy_matches, copy_out
from .download import Download
from .info import (
    FILE_TYPES,
    EditedFile,
    FileInfo,
    FileType,
    FoundFile,
    check_inside,
    path_fields,
    to_edited_file,
    to_file_info,
    to_found_file,
    to_text,
)
from .pages import MAX_EMPTY_PAGES, MAX_EMPTY_SEARCH_PAGES, gather_entries, paged_entries
from .sync.keeping import Syncing
from .sync.passes import Sync, Synced, SyncOptions
from .upload import Content, upload
from .watch import Watch, open_watch

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MAX_READ_BYTES = 256 << 20

R = TypeVar("R", bound=Message)


class Files:
    """Reads and changes files in the guest.

    Every call continues after a lost connection, and a change that has to be retried is never applied twice. A relative
    path starts at the workspace. `user` is the user whose permissions apply to a call, by default the user that
    commands run as.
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
        """Reads a file, or a range of it. Raises QUOTA_EXCEEDED beyond `max_bytes`: use `open` for a large file."""
        content = bytearray()
        async with self.open(path, offset=offset, length=length, user=user) as reader:
            async for data in reader.chunks():
                content += data
                if len(content) > max_bytes:
                    problem = f"{os.fsdecode(path)!r} has over {max_bytes} bytes: raise max_bytes, or use open"
                    raise failure("QUOTA_EXCEEDED", problem, field="max_bytes", limit_value=max_bytes)
        return bytes(content)

    @names_nearest_keyword
    async def read_text(
        self,
        path: Name,
        *,
        offset: int = 0,
        length: int | None = None,
        errors: str = "strict",
        max_bytes: int = _MAX_READ_BYTES,
        user: str | None = None,
    ) -> str:
        """Reads a file as UTF-8 text, keeping its line ends and any byte order mark.

        Invalid UTF-8 raises INVALID_ARGUMENT, unless `errors` says otherwise, as for `bytes.decode`. With
        "surrogateescape", `write` turns the text back into the same bytes.
        """
        try:
            codecs.lookup_error(errors)
        except (LookupError, TypeError):
            raise invalid("errors", f'is {errors!r}: give one such as "replace" or "surrogateescape"') from None
        content = await self.read(path, offset=offset, length=length, max_bytes=max_bytes, user=user)
        try:
            return content.decode(errors=errors)
        except UnicodeDecodeError as error:
            problem = f"names a file that is not UTF-8 text at byte {offset + error.start}"
            raise invalid("path", f'{problem}: use read, which gives its bytes, or errors="replace"') from None

    @awaitable_context
    @names_nearest_keyword
    async def open(self, path: Name, *, offset: int = 0, length: int | None = None, user: str | None = None) -> Reader:
        """Opens a file of any size for reading. A read raises INTERRUPTED if bytes that were already read change."""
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
        append: bool = False,
        if_version: str | None = None,
        user: str | None = None,
    ) -> FileInfo:
        """Creates a file or replaces its content. If the write fails, the file keeps its old content.

        `content` is text, bytes, an open binary file or an iterable of pieces. An existing file keeps its owner and
        other attributes, and its mode unless `mode` is given. A new file gets 0o644 by default. `sync` flushes the file
        to disk, so that it survives a power cut. `append` adds the content at the end instead of replacing it.

        `if_version` takes the `version` from an earlier `stat`, `write` or `edit`. If the file has changed since then,
        nothing is written and the call raises INVALID_STATE.
        """
        if append or if_version is not None:
            self._channel.need("files.edit")
        request = build(
            pb.WriteRequest,
            mode=mode,
            modified_at=timestamp(modified_at) if modified_at else None,
            create_parents=create_parents,
            exclusive=exclusive,
            sync=sync,
            append=append,
            if_version=None if if_version is None else check_text("if_version", if_version),
            **path_fields(self._channel, user, path=path),
        )
        answer = await upload(self._changes, request, content)
        return to_file_info(answer.file, answer.version)

    @names_nearest_keyword
    async def edit(
        self,
        path: Name,
        old: Data,
        new: Data,
        *,
        all: bool = False,
        if_version: str | None = None,
        user: str | None = None,
    ) -> EditedFile:
        """Replaces `old` with `new` inside a file, in one step, and keeps every other byte.

        Raises INVALID_STATE and changes nothing if `old` is not in the file, or occurs more than once and `all` is
        false.
        """
        request = build(
            pb.EditRequest,
            id=random_id(),
            old=to_bytes("old", old),
            new=to_bytes("new", new),
            all=all,
            if_version=None if if_version is None else check_text("if_version", if_version),
            **path_fields(self._channel, user, path=path),
        )
        answer = await self._changes.send(Rpc.edit, lambda: request)
        if not answer.HasField("file"):
            raise broken("its answer describes no file")
        return to_edited_file(answer)

    @names_nearest_keyword
    async def stat(self, path: Name, *, follow: bool = True, user: str | None = None) -> FileInfo:
        """Returns the metadata of a path. It follows a symbolic link unless `follow` is false."""
        request = build(pb.StatRequest, no_follow=not follow, **path_fields(self._channel, user, path=path))
        answer = await self._channel.call(Rpc.stat, request)
        if not answer.HasField("file"):
            raise broken("its answer describes no file")
        return to_file_info(answer.file, answer.version)

    @names_nearest_keyword
    async def list(self, path: Name = ".", *, user: str | None = None) -> builtins.list[FileInfo]:
        """Returns every entry of a directory, sorted by name. Symbolic links among them are not followed."""
        return await gather_entries(self.entries(path, user=user), os.fsdecode(path), "use entries")

    async def entries(
        self, path: Name = ".", *, page_size: int | None = None, user: str | None = None
    ) -> AsyncIterator[FileInfo]:
        """Yields the entries of a directory, sorted by name. Unlike `list`, it fetches them a page at a time."""
        request = build(pb.ListDirectoryRequest, page_size=page_size, **path_fields(self._channel, user, path=path))
        async for entry in paged_entries(self._channel, Rpc.list_directory, request, MAX_EMPTY_PAGES):
            yield to_file_info(entry)

    async def find(
        self,
        path: Name = ".",
        *,
        glob: str | Sequence[str] = (),
        exclude: str | Sequence[str] = (),
        depth: int | None = None,
        type: FileType | None = None,
        page_size: int | None = None,
        user: str | None = None,
    ) -> AsyncIterator[FoundFile]:
        """Searches a folder recursively and yields the matches, depth first. Symbolic links are not followed.

        A glob with no "/" matches names at any depth. A glob with a "/" matches the path relative to `path`. An entry
        that matches `exclude` is skipped with everything in it. A `depth` of 1 means only the folder's own entries.
        """
        if depth == 0:
            raise invalid("depth", "is 0: give 1 or more, or leave it out")
        request = build(
            pb.FindRequest,
            globs=one_or_many("glob", glob),
            excludes=one_or_many("exclude", exclude),
            depth=depth,
            type=None if type is None else choice("type", type, FILE_TYPES),
            page_size=page_size,
            **path_fields(self._channel, user, path=path),
        )
        async for entry in paged_entries(self._channel, Rpc.find, request, MAX_EMPTY_SEARCH_PAGES):
            found = to_found_file(entry)
            check_inside(found.path)
            yield found

    @names_nearest_keyword
    async def glob(self, pattern: Name, *, user: str | None = None) -> builtins.list[str]:
        """Returns the paths that a shell would expand `pattern` to. The list is empty if nothing matches."""
        return [each.path for each in await self._expand(pattern, user) if not each.errno]

    @names_nearest_keyword
    async def exists(self, path: Name, *, follow: bool = True, user: str | None = None) -> bool:
        """Returns whether anything exists at the path. Raises if it cannot find out, as for lack of permission."""
        try:
            await self.stat(path, follow=follow, user=user)
        except VMError as error:
            if error.detail.errno not in ("ENOENT", "ENOTDIR"):
                raise
            return False
        return True

    @names_nearest_keyword
    async def realpath(self, path: Name, *, user: str | None = None) -> str:
        """Returns the absolute path of an existing file, with every symbolic link, "." and ".." resolved."""
        request = build(pb.RealPathRequest, **path_fields(self._channel, user, path=path))
        answer = await self._channel.call(Rpc.real_path, request)
        if not (resolved := to_text(answer.path, answer.path_bytes)).startswith("/"):
            raise broken("its answer to RealPath is not an absolute path")
        return resolved

    @awaitable_context
    @names_nearest_keyword
    async def watch(
        self,
        path: Name = ".",
        *,
        recursive: bool = False,
        exclude: str | Sequence[str] = (),
        cursor: str | None = None,
        user: str | None = None,
    ) -> Watch:
        """Watches a folder or a file for changes, and returns once the watch is in place.

        Every later change is reported, or else an "overflow" event says that some were lost. `recursive` also watches
        every subfolder, including new ones. `exclude` takes globs, as for `find`. Pass the `cursor` of an earlier
        watch, or of one of its events, to resume from there.
        """
        request = build(
            watch_pb2.WatchRequest,
            id=random_id(),
            recursive=recursive,
            excludes=one_or_many("exclude", exclude),
            cursor=cursor,
            **path_fields(self._channel, user, path=path),
        )
        return await open_watch(self._channel, request)

    @names_nearest_keyword
    async def make_directory(
        self, path: Name, *, mode: int | None = None, create_parents: bool = False, user: str | None = None
    ) -> None:
        """Creates a directory. With `create_parents`, it behaves like `mkdir -p`."""
        await self._change(
            Rpc.make_directory, pb.MakeDirectoryRequest, user, {"path": path}, mode=mode, create_parents=create_parents
        )

    @names_nearest_keyword
    async def make_symlink(self, path: Name, target: Name, *, user: str | None = None) -> None:
        """Creates a symbolic link at `path` that points to `target`. It replaces anything but a directory."""
        await self._change(Rpc.make_symlink, pb.MakeSymlinkRequest, user, {"path": path, "target": target})

    @names_nearest_keyword
    async def set_attributes(
        self, path: Name, *, mode: int | None = None, modified_at: datetime | None = None, user: str | None = None
    ) -> None:
        """Sets the mode or the modification time of a path, or both."""
        time = timestamp(modified_at) if modified_at else None
        await self._change(
            Rpc.set_attributes, pb.SetAttributesRequest, user, {"path": path}, mode=mode, modified_at=time
        )

    @names_nearest_keyword
    async def move(self, path: Name, destination: Name, *, exclusive: bool = False, user: str | None = None) -> None:
        """Moves a file or folder, even to another file system. It replaces the destination unless `exclusive`."""
        await self._change(
            Rpc.move, pb.MoveRequest, user, {"path": path, "destination": destination}, exclusive=exclusive
        )

    @names_nearest_keyword
    async def remove(
        self, path: Name, *, recursive: bool = False, ignore_missing: bool = False, user: str | None = None
    ) -> None:
        """Removes a file, a link or an empty folder, or with `recursive` a folder and everything in it."""
        await self._change(
            Rpc.remove, pb.RemoveRequest, user, {"path": path}, recursive=recursive, ignore_missing=ignore_missing
        )

    @names_nearest_keyword
    async def copy_in(
        self, host_path: Name, guest_path: Name, *, recursive: bool = False, user: str | None = None
    ) -> Copied:
        """Copies a file, a folder or a pipe from the host to the guest.

        If the destination is a folder, the source goes inside it. A folder needs `recursive`. Files and folders that
        already exist keep their mode.
        """
        with host_errors():
            source, destination = os.fsdecode(host_path), os.fsdecode(guest_path)
            return await copy_in(self, Batches(self._changes, user), source, destination, recursive)

    @names_nearest_keyword
    async def copy_out(
        self, guest_path: Name, host_path: Name, *, recursive: bool = False, glob: bool = False, user: str | None = None
    ) -> Copied:
        """Copies a file or a folder from the guest to the host, under the same rules as `copy_in`.

        Nothing that the guest sends can make it write outside the destination. With `glob`, it copies each path that a
        shell would expand `guest_path` to, and raises NOT_FOUND if there is none.
        """
        batches, source, destination = Batches(self._changes, user), os.fsdecode(guest_path), os.fsdecode(host_path)
        with host_errors():
            if glob:
                return await copy_matches(batches, source, await self._expand(source, user), destination, recursive)
            return await copy_out(batches, source, destination, recursive)

    async def sync(self, source: Name, destination: Name, **options: Unpack[SyncOptions]) -> Synced:
        """Makes `destination` match `source`, transferring only what differs and skipping what git ignores.

        The source is on the host, or in the guest with `direction="out"`. A folder's contents go into `destination`.
        """
        outcome = await Sync(self._changes, source, destination, options).run()
        if outcome.changed_error:
            raise outcome.changed_error
        return outcome.result()

    @awaitable_context
    async def keep_in_sync(self, source: Name, destination: Name, **options: Unpack[SyncOptions]) -> Syncing:
        """Runs `sync` once, and again whenever the source changes. Iterate the returned object to drive it."""
        return Syncing(Sync(self._changes, source, destination, options))

    async def _expand(self, pattern: Name, user: str | None) -> builtins.list[FoundFile]:
        request = build(pb.FindRequest, expand=True, **path_fields(self._channel, user, path=pattern))
        entries = paged_entries(self._channel, Rpc.find, request, MAX_EMPTY_SEARCH_PAGES)
        return await gather_entries((to_found_file(each) async for each in entries), os.fsdecode(pattern), "use find")

    async def _change(
        self,
        method: Callable[[Rpc, R], Awaitable[Message]],
        kind: type[R],
        user: str | None,
        paths: dict[str, Name],
        **fields: Any,
    ) -> None:
        """Sends a change under a new id, which makes it safe to retry."""
        request = build(kind, id=random_id(), **path_fields(self._channel, user, **paths), **fields)
        await self._changes.send(method, lambda: request)
