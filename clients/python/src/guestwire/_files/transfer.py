"""Carries files and links into folders that exist, for a copy or a sync. Small files travel together, in batches."""

import abc
import asyncio
import contextlib
import stat
from collections.abc import Iterator
from typing import Any, BinaryIO

from .._errors import VMError, broken, failure
from .._reader import Reader
from .._requests import to_bytes
from .._tasks import Crew, to_its_end
from ..v1 import files_pb2 as pb
from .batches import Batches, error_of
from .download import Download
from .entry import Entry
from .host_file import place_file, place_link, place_small_file
from .host_source import read_steadily, without_waiting
from .upload import upload_rereading

_SMALL_BYTES = 256 << 10
_LARGE_FILES_AT_ONCE = 8


class Transfer(abc.ABC):
    """A new file gets its entry's mode, and one that exists keeps its own. Each gets its entry's time."""

    def __init__(self, batches: Batches, source: str, destination: str, *, lenient: bool = False) -> None:
        """If `lenient`, a source that vanishes or changes while it is read is left out, and the others go on."""
        self.bytes = 0
        self.left_out: set[str] = set()
        self.unsteady: VMError | None = None
        """The error of a file that was left out because it changed."""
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
        async with Crew(_LARGE_FILES_AT_ONCE) as crew:
            for entry in large:
                await crew.add(self._send_large(entry))
        # Links come after every write, and cannot replace a folder, so none is ever on the way to another path.
        await self._send_links([entry for entry in entries if entry.kind == "symlink"])

    @abc.abstractmethod
    async def _send_small(self, group: list[Entry]) -> list[Entry]:
        """Returns those that have grown since they were listed. They may not fit into a batch, and were not sent."""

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
                self.unsteady = error
            elif isinstance(error, IsADirectoryError):
                path = self._source + entry.path
                self.unsteady = failure("INTERRUPTED", f"{path!r} became a folder while it was sent", path=path)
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
                    for piece in read_steadily(file, self._source + entry.path):
                        if len(data := data + piece) > entry.size:
                            grown.append(entry)
                            break
                    else:
                        calls.append(pb.BatchCall(write=pb.WriteRequest(data=data, **self._heading(entry))))

        await asyncio.to_thread(read_all)
        await self._batches.change(calls)
        self.bytes += sum(len(call.write.data) for call in calls)
        return grown

    async def _send_large(self, entry: Entry) -> None:
        with self._reading(entry), contextlib.ExitStack() as opened:

            def read() -> Iterator[bytes]:
                return read_steadily(opened.enter_context(self._open(entry)), self._source + entry.path)

            answer = await upload_rereading(self._batches.changes, pb.WriteRequest(**self._heading(entry)), read)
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

    def _heading(self, entry: Entry) -> dict[str, Any]:
        return self._batches.change_at(
            self._destination + entry.path,
            mode=entry.mode,
            modified_at=entry.modified_at,
            keep_mode=True,
            # An earlier copy of a read-only file is read-only too, and must not stand in the way of this one.
            force=not entry.mode & stat.S_IWUSR,
            sparse=entry.sparse,
        )

    def _open(self, entry: Entry) -> BinaryIO:
        return open(self._source + entry.path, "rb", buffering=0, opener=without_waiting)


class TransferOut(Transfer):
    names_from_guest = False
    """The guest has chosen the name of the top, as it does for all that is under it."""

    async def _send_small(self, group: list[Entry]) -> list[Entry]:
        batches = self._batches
        # One byte more than its size shows whether a file has grown.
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

        await to_its_end(place_all)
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

        await to_its_end(place_all)

    def _is_about_source(self, error: Exception, entry: Entry) -> bool:
        return isinstance(error, VMError)
