"""Transfers the files and links of a copy or a sync into folders that exist. Small files are sent in batches."""

import abc
import asyncio
import contextlib
import stat
from collections.abc import Iterator
from typing import Any, BinaryIO

from .._errors import VMError, broken, failure
from .._reader import Reader
from .._requests import to_bytes
from .._tasks import TaskPool, finish_on_thread
from ..v1 import files_pb2 as pb
from .batches import Batches, error_of
from .download import Download
from .entry import Entry
from .host_file import place_file, place_link, place_small_file
from .host_source import open_nonblocking, read_consistently
from .upload import upload_rereading

_SMALL_BYTES = 256 << 10
_LARGE_FILES_AT_ONCE = 8


class Transfer(abc.ABC):
    """A transfer in one direction. Each file gets its entry's time, and a new file also gets its entry's mode."""

    def __init__(self, batches: Batches, source: str, destination: str, *, lenient: bool = False) -> None:
        """If `lenient`, a source file that vanishes or changes during its read is skipped instead of failing."""
        self.bytes = 0
        self.left_out: set[str] = set()
        self.changed_error: VMError | None = None
        """The error of a file that was skipped because it changed."""
        self._batches = batches
        self._source = source
        self._destination = destination
        self._lenient = lenient

    async def send(self, entries: list[Entry]) -> None:
        files = [entry for entry in entries if entry.kind == "file"]
        # One file by itself gains nothing from a batch.
        small_bytes = min(_SMALL_BYTES, self._batches.max_bytes) if len(files) > 1 else -1
        large = [entry for entry in files if entry.size > small_bytes]

        async def send_group(group: list[Entry]) -> None:
            large.extend(await self._send_small(group))

        small = [entry for entry in files if entry.size <= small_bytes]
        await self._batches.each_group(small, send_group, with_content=True)
        async with TaskPool(_LARGE_FILES_AT_ONCE) as pool:
            for entry in large:
                await pool.add(self._send_large(entry))
        # Links are created after every write and cannot replace a folder, so no write ever goes through one.
        await self._send_links([entry for entry in entries if entry.kind == "symlink"])

    @abc.abstractmethod
    async def _send_small(self, group: list[Entry]) -> list[Entry]:
        """Sends a batch. Returns the files that it skipped because they have grown and may no longer fit."""

    @abc.abstractmethod
    async def _send_large(self, entry: Entry) -> None: ...

    @abc.abstractmethod
    async def _send_links(self, links: list[Entry]) -> None: ...

    @abc.abstractmethod
    def _is_about_source(self, error: Exception, entry: Entry) -> bool: ...

    @contextlib.contextmanager
    def _reading(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except (OSError, VMError) as error:
            if not (self._lenient and self._is_about_source(error, entry)):
                raise
            if isinstance(error, VMError) and error.code == "INTERRUPTED":
                self.changed_error = error
            elif isinstance(error, IsADirectoryError):
                path = self._source + entry.path
                self.changed_error = failure("INTERRUPTED", f"{path!r} became a folder while it was sent", path=path)
            elif not isinstance(error, FileNotFoundError | NotADirectoryError):
                raise
            self.left_out.add(entry.path)


class TransferIn(Transfer):
    async def _send_small(self, group: list[Entry]) -> list[Entry]:
        calls: list[pb.BatchCall] = []
        grown: list[Entry] = []

        def read_all() -> None:
            for entry in group:
                with self._reading(entry), self._open(entry) as file:
                    data = b""
                    for piece in read_consistently(file, self._source + entry.path):
                        if len(data := data + piece) > entry.size:
                            grown.append(entry)
                            break
                    else:
                        calls.append(pb.BatchCall(write=pb.WriteRequest(data=data, **self._header(entry))))

        await asyncio.to_thread(read_all)
        await self._batches.change(calls)
        self.bytes += sum(len(call.write.data) for call in calls)
        return grown

    async def _send_large(self, entry: Entry) -> None:
        with self._reading(entry), contextlib.ExitStack() as opened:

            def read() -> Iterator[bytes]:
                return read_consistently(opened.enter_context(self._open(entry)), self._source + entry.path)

            answer = await upload_rereading(self._batches.changes, pb.WriteRequest(**self._header(entry)), read)
            self.bytes += answer.file.size

    async def _send_links(self, links: list[Entry]) -> None:
        def call_for(link: Entry) -> pb.BatchCall:
            fields = {"target_bytes": to_bytes("target", link.target), "modified_at": link.modified_at}
            return pb.BatchCall(make_symlink=self._batches.change_at(self._destination + link.path, **fields))

        await self._batches.change_each(links, call_for)

    def _is_about_source(self, error: Exception, entry: Entry) -> bool:
        if isinstance(error, VMError):
            return error.code == "INTERRUPTED" and error.detail.path == self._source + entry.path
        return True

    def _header(self, entry: Entry) -> dict[str, Any]:
        return self._batches.change_at(
            self._destination + entry.path,
            mode=entry.mode,
            modified_at=entry.modified_at,
            keep_mode=True,
            # An earlier copy of a read-only file is read-only too. `force` lets this copy replace it.
            force=not entry.mode & stat.S_IWUSR,
            sparse=entry.sparse,
        )

    def _open(self, entry: Entry) -> BinaryIO:
        return open(self._source + entry.path, "rb", buffering=0, opener=open_nonblocking)


class TransferOut(Transfer):
    names_from_guest = False
    """True if the guest chose the name of the top as well, so that the top gets the precautions of a tree's entry."""

    async def _send_small(self, group: list[Entry]) -> list[Entry]:
        batches = self._batches
        # Asking for one byte more than the listed size reveals a file that has grown.
        reads = [{"length": entry.size + 1, **batches.place(self._source + entry.path)} for entry in group]
        results = await batches.read([pb.BatchCall(read=read) for read in reads])
        whole: list[tuple[Entry, bytes]] = []
        grown: list[Entry] = []
        for entry, result in zip(group, results, strict=True):
            with self._reading(entry):
                if result.HasField("failure"):
                    raise error_of(result.failure)
                if not result.HasField("read"):
                    raise broken("it answered a read with something else")
                if result.read.eof:
                    whole.append((entry, result.read.data))
                else:
                    grown.append(entry)

        def place_all() -> None:
            for entry, data in whole:
                place_small_file(self._destination + entry.path, entry, data)

        await finish_on_thread(place_all)
        self.bytes += sum(len(data) for _, data in whole)
        return grown

    async def _send_large(self, entry: Entry) -> None:
        download = Download(self._batches.channel, pb.ReadRequest(**self._batches.place(self._source + entry.path)))
        with self._reading(entry), contextlib.closing(download):
            await download.begin()
            content, in_tree = Reader(download.pull, download.close).chunks(), bool(entry.path or self.names_from_guest)
            size = await place_file(self._destination + entry.path, entry, content, in_tree=in_tree)
            self.bytes += size

    async def _send_links(self, links: list[Entry]) -> None:
        def place_all() -> None:
            for link in links:
                place_link(self._destination + link.path, link)

        await finish_on_thread(place_all)

    def _is_about_source(self, error: Exception, entry: Entry) -> bool:
        return isinstance(error, VMError)
