"""A sync: its options, its passes and its result."""

import asyncio
import dataclasses
import os
import posixpath
from collections.abc import Iterable, Sequence
from typing import Literal, TypedDict

from ..._errors import VMError, failure, host_errors, invalid
from ..._keywords import check_keywords
from ..._options import Name
from ..._requests import one_or_many, to_bytes, to_name
from ..batches import Batches
from ..changes import Changes
from ..entry import Entry
from ..transfer import TransferIn, TransferOut
from .apply import apply
from .guest_side import GuestSide
from .host_side import HostSide
from .ignore import Rules
from .plan import Plan, Planner, Settings
from .side import Side

# Longer than one tick of the coarse clock from which the kernel takes file times. An edit within the tick of the
# scanned time does not change that time, so content is read only once that tick is over.
_CLOCK_TICK_SECONDS = 0.02
_MAX_PASSES = 3


class SyncOptions(TypedDict, total=False):
    direction: Literal["in", "out"]
    """With "in", the default, the source is on the host and the destination in the guest. "out" is the reverse."""
    gitignore: bool
    """Leaves out what git ignores. Default True."""
    exclude: str | Sequence[str]
    """Further paths to skip. Each pattern is read like a line of a .gitignore at the top of the source."""
    delete: bool
    """Removes the paths that exist only in the destination, unless they are excluded or ignored."""
    dry_run: bool
    """Changes nothing, and returns what would be done."""
    checksum: bool
    """Compares the content of files even if their sizes and modification times are equal."""
    user: str | None


@dataclasses.dataclass(frozen=True, slots=True)
class Synced:
    """What a sync changed. Each list is sorted, and its paths are relative to the top of the tree.

    Bytes that are not UTF-8 are escaped as by `os.fsdecode`.
    """

    sent: list[str]
    """The files and links whose content was transferred."""
    updated: list[str]
    """The folders that were created, and the paths of which only the mode or the time was changed."""
    deleted: list[str]
    skipped: list[str]
    """FIFOs, sockets and devices, which are not synced."""
    bytes: int
    """The total size of the files in `sent`."""


@dataclasses.dataclass
class Outcome:
    """Accumulates the changes of one or more passes."""

    sent: dict[str, int] = dataclasses.field(default_factory=dict)
    """The size of each file or link that was sent, by path."""
    updated: set[str] = dataclasses.field(default_factory=set)
    deleted: set[str] = dataclasses.field(default_factory=set)
    skipped: set[str] = dataclasses.field(default_factory=set)
    changed_error: VMError | None = None
    """The error of a file that the last pass skipped because it changed during its read. Another pass is needed."""
    source_top: Entry | None = None
    plan: Plan = dataclasses.field(default_factory=Plan)
    """The plan of the last pass."""

    def result(self) -> Synced:
        def listed(paths: Iterable[str]) -> list[str]:
            return sorted(paths, key=lambda path: to_bytes("path", path))

        paths = self.sent, self.updated.difference(self.sent), self.deleted, self.skipped
        sent, updated, deleted, skipped = map(listed, paths)
        return Synced(sent, updated, deleted, skipped, sum(self.sent.values()))


class Sync:
    def __init__(self, changes: Changes, source: Name, destination: Name, options: SyncOptions) -> None:
        check_keywords(options, SyncOptions)
        if (direction := options.get("direction") or "in") not in ("in", "out"):
            raise invalid("direction", f'is {direction!r}: give "in" or "out"')
        self.source, self._destination = _check_path("source", source), _check_path("destination", destination)
        self.settings = Settings(
            inward=direction == "in",
            gitignore=options.get("gitignore") is None or options["gitignore"],
            excludes=Rules.of_excludes(one_or_many("exclude", options.get("exclude") or ())),
            delete=bool(options.get("delete")),
            checksum=bool(options.get("checksum")),
            dry_run=bool(options.get("dry_run")),
        )
        self.batches = Batches(changes, options.get("user"))
        changes.channel.need("files.sync")

    async def run(self, *, dry_run: bool = False) -> Outcome:
        """Runs a pass, and repeats it up to `_MAX_PASSES` times in all if files change while they are read."""
        outcome = Outcome()
        with host_errors():
            for _ in range(_MAX_PASSES):
                await self._pass(outcome, dry_run or self.settings.dry_run)
                if not outcome.changed_error:
                    break
        return outcome

    async def _pass(self, outcome: Outcome, dry_run: bool) -> None:
        inward = self.settings.inward
        source, destination = self._side(self.source, not inward), self._side(self._destination, inward)
        top = outcome.source_top = await _source_top(source)
        existing = await destination.stat_top(follow=True)
        planner = Planner(source, destination, self.settings)
        name = (os.path if inward else posixpath).basename(source.top)
        new_top = None
        if top.kind == "directory":
            if existing and existing.kind != "directory":
                raise _in_the_way(destination.top, "is not a folder, and the source is one")
            new_top = None if existing else dataclasses.replace(top, mode=top.mode & 0o1777)
            await planner.compare_trees(existing)
        else:
            if destination.top.endswith("/") or (existing and existing.kind == "directory"):
                destination.top = f"{destination.top.rstrip('/')}/{name}"
            existing = await destination.stat_top(follow=False)
            if existing and existing.kind not in ("file", "symlink"):
                raise _in_the_way(destination.top, "is neither a file nor a link, and the source is a file")
            planner.compare_file(top, existing)
        if planner.reads_content:
            await asyncio.sleep(_CLOCK_TICK_SECONDS)
            await planner.compare_checksums()

        plan = outcome.plan = planner.plan
        transfer = (TransferIn if inward else TransferOut)(self.batches, source.top, destination.top, lenient=True)
        if not dry_run:
            parent = (posixpath if inward else os.path).dirname(destination.top)
            if top.kind == "file" and not existing and parent:
                await destination.make_with_parents(parent, None)
            await apply(plan, destination, transfer, new_top)

        def shown(entries: Iterable[Entry]) -> list[str]:
            return [entry.path[1:] or name for entry in entries]

        sent = [entry for entry in plan.send if entry.path not in transfer.left_out]
        outcome.sent.update(zip(shown(sent), (entry.size for entry in sent), strict=True))
        outcome.updated.update(shown([*plan.make_folders, *plan.folder_modes, *plan.file_modes, *plan.file_times]))
        outcome.deleted.update(shown(plan.remove))
        outcome.skipped.update(shown(plan.skipped))
        outcome.changed_error = transfer.changed_error

    def _side(self, top: str, in_guest: bool) -> Side:
        return GuestSide(self.batches, top) if in_guest else HostSide(top)


async def _source_top(source: Side) -> Entry:
    top = await source.stat_top(follow=True)
    if not top:
        raise failure("NOT_FOUND", f"the source {source.top!r} does not exist", errno="ENOENT", path=source.top)
    if top.kind not in ("file", "directory"):
        raise invalid("source", f"is {source.top!r}, which is neither a regular file nor a folder")
    return top


def _check_path(field: str, path: Name) -> str:
    text = os.fsdecode(to_name(field, path))
    if not text or "\0" in text:
        raise invalid(field, f"is {text!r}: give a path")
    return text


def _in_the_way(path: str, problem: str) -> VMError:
    return failure("ALREADY_EXISTS", f"the destination {path!r} {problem}", errno="EEXIST", path=path)
