"""Syncs again whenever the source changes."""

from __future__ import annotations

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator
from typing import Protocol

from ..._errors import VMError, invalid
from ..._requests import random_id
from ..._tasks import background, cleaning_up
from ...v1 import watch_pb2
from ..entry import Entry
from ..watch import Watch, open_watch
from .host_side import HostSide
from .passes import Outcome, Sync, Synced
from .plan import is_left_out
from .side import Listing

_MIN_POLL_SECONDS = 0.1
# The pause between two polls of the host's tree is this many times as long as one poll takes.
_POLL_FACTOR = 5
# A burst of events counts as over after a pause of the first length, or after lasting for the second.
_QUIET_SECONDS, _MAX_BURST_SECONDS = 0.05, 0.5
_MISSING_PAUSE_SECONDS = 0.5
_MAX_WATCH_EXCLUDES = 64
_MAX_EXCLUDE_CHARS = 400
_GLOB_SYNTAX = re.compile(r"[\\*?\[\]{},]")


class Syncing:
    """A continuous sync. Iterating yields the result of the first sync, and then one for each change of the source.

    It syncs only while the loop is waiting for the next result. The loop ends when this object or its VM is closed, and
    any error closes it.
    """

    def __init__(self, sync: Sync) -> None:
        if sync.settings.dry_run:
            raise invalid("dry_run", "makes no sense for keep_in_sync: use sync")
        self._sync = sync
        self._source: _Source = _HostSource(sync) if sync.settings.inward else _GuestSource(sync)
        self._last: Outcome | None = None
        self._working: asyncio.Task[Synced] | None = None
        self._closing: asyncio.Task[None] | None = None
        sync.batches.channel.resources.add(self)

    async def close(self) -> None:
        """Stops syncing. A pass in progress is cancelled, and leaves no file half written."""
        with cleaning_up():
            await asyncio.wait([self._disconnect()])

    async def __aiter__(self) -> AsyncIterator[Synced]:
        while not self._closing:
            working = self._working = self._working or background(self._next_result())
            await asyncio.wait([working])
            if self._closing or self._working is not working:
                continue
            self._working = None
            if working.exception():
                await self.close()
            yield working.result()

    async def __aenter__(self) -> Syncing:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<Syncing {self._sync.source!r}>"

    async def _next_result(self) -> Synced:
        while True:
            previous = self._last
            await (self._source.changed_since(previous) if previous else self._source.begin())
            outcome = self._last = await (self._run_once_found() if previous else self._sync.run())
            if not previous or outcome.sent or outcome.updated or outcome.deleted:
                return outcome.result()

    async def _run_once_found(self) -> Outcome:
        """Runs a sync, and retries while the source is missing: a build may remove its folder and create it again."""
        while True:
            try:
                return await self._sync.run()
            except VMError as error:
                if error.code != "NOT_FOUND":
                    raise
            await asyncio.sleep(_MISSING_PAUSE_SECONDS)

    def _disconnect(self) -> asyncio.Task[None]:
        channel = self._sync.batches.channel
        channel.resources.discard(self)
        self._closing = self._closing or channel.linger(self._close())
        return self._closing

    async def _close(self) -> None:
        if self._working:
            self._working.cancel()
            await asyncio.wait([self._working])
        await self._source.close()


class _Source(Protocol):
    async def begin(self) -> None:
        """Runs before the first pass. No change after this call may be missed."""

    async def changed_since(self, last: Outcome) -> None:
        """Returns once the source may differ from what the last pass saw."""

    async def close(self) -> None: ...


class _HostSource:
    """Detects changes on the host by polling the folders that the last pass entered. Python has no file watcher."""

    def __init__(self, sync: Sync) -> None:
        self._settings = sync.settings
        self._side = HostSide(sync.source)

    async def begin(self) -> None:
        pass

    async def changed_since(self, last: Outcome) -> None:
        pause = _MIN_POLL_SECONDS
        while True:
            await asyncio.sleep(pause)
            begun = time.monotonic()
            if last.changed_error or await self._differs(last):
                return
            pause = max(_MIN_POLL_SECONDS, _POLL_FACTOR * (time.monotonic() - begun))

    async def close(self) -> None:
        pass

    async def _differs(self, last: Outcome) -> bool:
        seen = last.plan.seen
        if not seen:
            with contextlib.suppress(OSError):
                return await self._side.stat_top(follow=True) != last.source_top
            return True
        listings = await self._side.scan(list(seen), with_rules=self._settings.gitignore)

        def any_differs() -> bool:
            for (before, rules), now in zip(seen.values(), listings, strict=True):
                if not isinstance(now, Listing) or (now.rules, now.parents) != (before.rules, before.parents):
                    return True
                for path in before.entries.keys() | now.entries.keys():
                    pair = before.entries.get(path), now.entries.get(path)
                    if _matters(*pair) and not all(is_left_out(each, rules, self._settings) for each in pair if each):
                        return True
            return False

        return await asyncio.to_thread(any_differs)


class _GuestSource:
    """Detects changes in the guest with a watch.

    It excludes ignored folders, where a build would trigger many passes.
    """

    def __init__(self, sync: Sync) -> None:
        self._sync = sync
        self._watch: Watch | None = None
        self._excludes: list[str] = []

    async def begin(self) -> None:
        await self._update_watch(await self._sync.run(dry_run=True))

    async def changed_since(self, last: Outcome) -> None:
        # If the watch was replaced, run a pass at once, to find what changed in folders that were not watched before.
        if await self._update_watch(last):
            return
        assert self._watch
        if last.changed_error:
            await asyncio.sleep(_MIN_POLL_SECONDS)
        else:
            await self._next_change(self._watch, last)
        burst_ends = time.monotonic() + _MAX_BURST_SECONDS
        with contextlib.suppress(asyncio.TimeoutError):
            while time.monotonic() < burst_ends:
                # Discard the events, since the next pass compares everything.
                self._watch._events.clear()
                await asyncio.wait_for(self._next_change(self._watch, last), _QUIET_SECONDS)

    async def close(self) -> None:
        if self._watch:
            await self._watch.close()

    async def _next_change(self, watch: Watch, last: Outcome) -> None:
        """Waits for a change to a file that is not ignored.

        A .gitignore always counts, even if it is ignored itself.
        """
        async for event in watch:
            path = f"/{event.path}"
            folder, _, name = path.rpartition("/")
            if event.type == "overflow" or event.is_directory or name == ".gitignore" or folder not in last.plan.seen:
                return
            if not is_left_out(Entry(path, "file", 0, 0, 0), last.plan.seen[folder][1], self._sync.settings):
                return
        raise VMError("ABORTED", "the watch of the source was closed by this client")

    async def _update_watch(self, outcome: Outcome) -> bool:
        """Makes the watch exclude the folders that this outcome ignored. Returns whether that needed a new watch."""
        # A glob is text, so a folder whose name is not UTF-8 cannot be excluded.
        folders = [
            path for path in outcome.plan.ignored_folders if path.isprintable() and len(path) <= _MAX_EXCLUDE_CHARS
        ]
        excludes = sorted(_GLOB_SYNTAX.sub(r"\\\g<0>", path) + "/" for path in folders[:_MAX_WATCH_EXCLUDES])
        if self._watch and excludes == self._excludes:
            return False
        batches, old = self._sync.batches, self._watch
        request = watch_pb2.WatchRequest(
            id=random_id(), recursive=True, excludes=excludes, **batches.place(self._sync.source)
        )
        self._watch, self._excludes = await open_watch(batches.channel, request), excludes
        if old:
            await old.close()
        return True


def _matters(before: Entry | None, now: Entry | None) -> bool:
    """Returns whether an entry has changed in a way that is synced. A folder's time is not."""
    if before and now and before.kind == now.kind == "directory":
        return before.mode != now.mode
    return before != now
