"""The guest's side of a sync. The guest is untrusted, so every answer is checked."""

import asyncio
import bisect
import itertools
import stat

from ..._errors import VMError, broken
from ..._requests import to_bytes
from ..._tables import MAX_SYNC_PATHS, SCANNED_SHARED, SCANNED_SPARSE, SCANNED_STAMPED, SCANNED_STATUS
from ..._wire.calls import Rpc
from ...v1 import files_pb2
from ...v1 import sync_pb2 as pb
from ..batches import Batches, error_of
from ..entry import BILLION, KINDS, Entry, child_path, guest_entry, is_proper_target
from .side import Listing

_PATH_BYTES_PER_CALL = 256 << 10
_ANSWER_BYTES = 8 << 20
_CHECKSUM_SECONDS = 600
# The memory that one pass may spend on the guest's tree, since a hostile guest can invent entries without end.
_MAX_HELD_BYTES = 1 << 30
_ENTRY_BYTES = 400
# Each byte of ignore rules takes up to this much memory once it is compiled.
_RULE_BYTES = 64


class GuestSide:
    def __init__(self, batches: Batches, top: str) -> None:
        self.top = top
        self._batches = batches
        self._channel = batches.channel
        self._held_bytes = 0

    async def stat_top(self, *, follow: bool) -> Entry | None:
        request = files_pb2.StatRequest(no_follow=not follow, **self._batches.place(self.top))
        try:
            answer = await self._channel.call(Rpc.stat, request)
        except FileNotFoundError:
            return None
        if not answer.HasField("file"):
            raise broken("its answer describes no file")
        return guest_entry("", answer.file)

    async def scan(self, folders: list[str], *, with_rules: bool) -> list[Listing | VMError]:
        listings: list[Listing | VMError] = []
        unfinished, after = Listing(), b""
        while len(listings) < len(folders):
            asked = _fitting(folders, len(listings))
            request = pb.ScanRequest(
                directories=_encoded(asked), after=after, with_rules=with_rules, **self._batches.place(self.top)
            )
            answer = await self._channel.call(Rpc.scan, request, data_bytes=_ANSWER_BYTES)
            if not 1 <= len(answer.directories) <= len(asked):
                raise broken(f"it answered a scan of {len(asked)} folders with {len(answer.directories)}")
            listings += await asyncio.to_thread(self._read_answer, request, asked, answer, unfinished)
            unfinished, after = Listing(), b""
            if answer.more:
                last, names = listings.pop(), answer.directories[-1].names
                if isinstance(last, VMError) or not names:
                    raise broken("its scan of a folder gets nowhere")
                unfinished, after = last, names[:-1].rpartition(b"\0")[2]
        return listings

    async def checksums(self, paths: list[str]) -> list[bytes]:
        digests: list[bytes] = []
        while len(digests) < len(paths):
            asked = _fitting(paths, len(digests))
            request = pb.ChecksumRequest(files=_encoded(asked), **self._batches.place(self.top))
            answer = await self._channel.call(Rpc.checksum, request, hold=_CHECKSUM_SECONDS)
            if not 1 <= len(answer.digests) <= len(asked) or any(len(each) not in (0, 32) for each in answer.digests):
                raise broken(f"it did not answer with the checksums of up to {len(asked)} files")
            digests += answer.digests
        return digests

    async def make_with_parents(self, path: str, mode: int | None) -> None:
        call = self._batches.change_at(path, mode=mode, create_parents=True)
        await self._batches.change([files_pb2.BatchCall(make_directory=call)])

    async def make_folders(self, folders: list[Entry]) -> None:
        await self._batches.change_each(
            folders, lambda folder: self._call("make_directory", folder, mode=folder.mode | stat.S_IRWXU)
        )

    async def remove(self, entries: list[Entry]) -> None:
        await self._batches.change_each(entries, lambda entry: self._call("remove", entry, ignore_missing=True))

    async def set_modes(self, entries: list[Entry], harmless: tuple[str, ...]) -> None:
        await self._batches.change_each(
            entries, lambda entry: self._call("set_attributes", entry, mode=entry.mode), harmless
        )

    async def set_times(self, entries: list[Entry]) -> None:
        await self._batches.change_each(
            entries,
            lambda entry: self._call("set_attributes", entry, modified_at=entry.modified_at),
            ("EPERM", "ENOENT"),
        )

    def _call(self, kind: str, entry: Entry, **fields: object) -> files_pb2.BatchCall:
        return files_pb2.BatchCall(**{kind: self._batches.change_at(self.top + entry.path, **fields)})

    def _read_answer(
        self, request: pb.ScanRequest, asked: list[str], answer: pb.ScanResponse, unfinished: Listing
    ) -> list[Listing | VMError]:
        listings: list[Listing | VMError] = []
        for folder, scanned in zip(asked, answer.directories, strict=False):
            if scanned.HasField("failure"):
                listings.append(error_of(scanned.failure))
                self._charge(_ENTRY_BYTES + len(scanned.failure.message) + scanned.failure.detail.ByteSize())
                continue
            listing, after = (Listing(), b"") if listings else (unfinished, request.after)
            if request.with_rules and not after:
                listing.rules, listing.is_repository = scanned.rules, scanned.is_repository
                listing.parents = [] if folder else [(each.rules, each.child) for each in answer.parents]
                self._charge(_RULE_BYTES * (len(listing.rules) + sum(len(text) for text, _ in listing.parents)))
                if len(listing.parents) > MAX_SYNC_PATHS:
                    raise broken(f"it gave a folder {len(listing.parents)} parents")
            self._read_entries(folder, scanned, after, listing)
            listings.append(listing)
        return listings

    def _read_entries(self, folder: str, scanned: pb.ScannedDirectory, after: bytes, listing: Listing) -> None:
        *names, rest = scanned.names.split(b"\0")
        if rest or len(scanned.statuses) != SCANNED_STATUS.size * len(names):
            raise broken("the names and the statuses in its scan do not fit together")
        self._charge(len(names) * (_ENTRY_BYTES + len(folder)) + scanned.ByteSize())
        targets = iter(scanned.link_targets)
        statuses = SCANNED_STATUS.iter_unpack(scanned.statuses)
        for name, (size, seconds, nanos, mode, flags) in zip(names, statuses, strict=True):
            path = child_path(folder, name.decode(errors="surrogateescape"))
            if name <= after or nanos >= BILLION:
                raise broken(f"it listed {path[:200]!r} twice, out of order, or with no proper time")
            after, kind = name, KINDS.get(stat.S_IFMT(mode), "other")
            entry = listing.entries[path] = Entry(path, kind, 0, stat.S_IMODE(mode), seconds * BILLION + nanos)
            if kind == "file":
                entry.size, entry.sparse = size, bool(flags & SCANNED_SPARSE)
                entry.stamped, entry.shared = bool(flags & SCANNED_STAMPED), bool(flags & SCANNED_SHARED)
            elif kind == "symlink":
                entry.target = next(targets, b"").decode(errors="surrogateescape")
                if not is_proper_target(entry.target):
                    raise broken(f"it gave the link {path[:200]!r} no proper target")

    def _charge(self, size: int) -> None:
        self._held_bytes += size
        if self._held_bytes > _MAX_HELD_BYTES:
            raise VMError("QUOTA_EXCEEDED", f"{self.top!r} has too many entries for one sync: sync it in parts")


def _fitting(paths: list[str], start: int) -> list[str]:
    """Returns as many of the paths from `start` onwards as fit into one call."""
    most = paths[start : start + MAX_SYNC_PATHS]
    return most[: bisect.bisect(list(itertools.accumulate(map(len, _encoded(most)))), _PATH_BYTES_PER_CALL) or 1]


def _encoded(paths: list[str]) -> list[bytes]:
    return [to_bytes("path", path) for path in paths]
