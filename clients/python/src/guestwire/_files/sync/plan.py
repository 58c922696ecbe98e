"""Compares two trees, a level at a time, and says what would make the destination like the source.

It changes nothing. What is ignored and what is removed is decided here, on the host, whichever side is the source.
"""

import asyncio
import dataclasses
from collections.abc import Iterator

from ..._errors import VMError, failure
from ..._tasks import both
from ..entry import BILLION, Entry
from .departures import SAME_TIME_NS, Departures
from .ignore import Rules
from .side import Listing, Side

_VANISHED = ("ENOENT", "ENOTDIR", "ELOOP")


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    inward: bool
    gitignore: bool
    excludes: Rules
    delete: bool
    checksum: bool
    dry_run: bool


@dataclasses.dataclass
class Plan:
    """Each entry is as the destination should have it, but for those in `remove` and `existing_folders`."""

    send: list[Entry] = dataclasses.field(default_factory=list)
    make_folders: list[Entry] = dataclasses.field(default_factory=list)
    folder_modes: list[Entry] = dataclasses.field(default_factory=list)
    file_modes: list[Entry] = dataclasses.field(default_factory=list)
    file_times: list[Entry] = dataclasses.field(default_factory=list)
    remove: list[Entry] = dataclasses.field(default_factory=list)
    unshare: list[Entry] = dataclasses.field(default_factory=list)
    """Files to remove only so that they are written afresh, apart from their other hard links."""
    skipped: list[Entry] = dataclasses.field(default_factory=list)
    existing_folders: dict[str, Entry] = dataclasses.field(default_factory=dict)
    ignored_folders: list[str] = dataclasses.field(default_factory=list)
    """Those of the source that were not entered, shallowest first."""
    seen: dict[str, tuple[Listing, Rules]] = dataclasses.field(default_factory=dict)
    """Each folder of the source that was entered, with the rules that hold in it."""


@dataclasses.dataclass(slots=True)
class _Folder:
    path: str
    in_source: bool
    """If not, it is being removed."""
    in_destination: bool
    source_rules: Rules
    destination_rules: Rules
    ignored_in_destination: bool = False
    """The destination's rules ignore this folder, or one above it."""


class Planner:
    def __init__(self, source: Side, destination: Side, settings: Settings) -> None:
        self.plan = Plan()
        self._source = source
        self._destination = destination
        self._settings = settings
        self._next_level: list[_Folder] = []
        self._in_doubt: list[tuple[Entry, Entry]] = []
        """Pairs of files that only their checksums can tell apart."""
        self._alike: list[tuple[Entry, Entry]] = []
        """Pairs of files that look the same, but may need another mode."""
        self._compared: list[tuple[Listing, Listing, Rules]] = []
        """The folders that both sides have. Only the whole walk shows which files a rename may have replaced."""
        self._departures = Departures()
        self._protected: list[str] = []
        self._kept_by_own_rules: set[str] = set()
        """The folders under which something is protected by the destination's rules alone."""
        self._giving_way: set[str] = set()
        """What must be removed because the source has something of another kind there."""

    @property
    def reads_content(self) -> bool:
        return bool(self._in_doubt or self.plan.send)

    async def compare_trees(self, existing_top: Entry | None) -> None:
        if existing_top:
            self.plan.existing_folders[""] = existing_top
        self._next_level = [_Folder("", True, existing_top is not None, Rules(), Rules())]
        while level := self._next_level:
            self._next_level, with_rules = [], self._settings.gitignore
            listings = await both(
                self._source.scan([each.path for each in level if each.in_source], with_rules=with_rules),
                self._destination.scan([each.path for each in level if each.in_destination], with_rules=with_rules),
            )
            await asyncio.to_thread(self._compare_level, level, *listings)
        self._spare_protected()
        self._settle_alike()
        if self._departures:
            await asyncio.to_thread(self._doubt_renamed)

    def compare_file(self, source: Entry, existing: Entry | None) -> None:
        """For a source that is one file. No rules apply."""
        if existing and existing.kind != "file":
            self.plan.remove.append(existing)
        self._compare_files(source, existing if existing and existing.kind == "file" else None)
        self._settle_alike()

    async def compare_checksums(self) -> None:
        paths = [wanted.path for wanted, _ in self._in_doubt]
        digests = await both(self._source.checksums(paths), self._destination.checksums(paths))
        for (wanted, existing), ours, theirs in zip(self._in_doubt, *digests, strict=True):
            self._update_file(wanted, existing, same_content=bool(ours) and ours == theirs)

    def _compare_level(
        self, level: list[_Folder], sources: list[Listing | VMError], destinations: list[Listing | VMError]
    ) -> None:
        next_source, next_destination = iter(sources), iter(destinations)
        for folder in level:
            source = next(next_source) if folder.in_source else Listing()
            destination = next(next_destination) if folder.in_destination else Listing()
            if isinstance(destination, VMError):
                if destination.detail.errno not in _VANISHED:
                    raise destination
                destination = Listing()
            if not isinstance(source, VMError):
                self._compare_folder(folder, source, destination)
            elif not (folder.path and source.detail.errno in _VANISHED):
                raise source

    def _compare_folder(self, folder: _Folder, source: Listing, destination: Listing) -> None:
        if not folder.path:
            folder.source_rules = Rules.of_parents(source.parents)
            folder.destination_rules = Rules.of_parents(destination.parents)
        folder.source_rules = folder.source_rules.entering(
            folder.path, source.rules, is_repository=source.is_repository
        )
        folder.destination_rules = folder.destination_rules.entering(
            folder.path, destination.rules, is_repository=destination.is_repository
        )
        if folder.in_source:
            self.plan.seen[folder.path] = source, folder.source_rules
        if folder.in_source and folder.in_destination:
            self._compared.append((source, destination, folder.source_rules))
        in_both = len(source.entries)
        for path, entry in source.entries.items():
            existing = destination.entries.get(path)
            # Most files are unchanged, and comparing is far quicker than asking the rules.
            if existing and self._is_unchanged(entry, existing):
                continue
            if existing:
                self._departures.note(existing, entry)
            else:
                in_both -= 1
            if not is_left_out(entry, folder.source_rules, self._settings):
                self._compare_entries(folder, entry, existing)
            elif entry.kind == "directory":
                self.plan.ignored_folders.append(path)
        if not folder.in_source and destination.entries and not self._settings.delete:
            path = folder.path[1:]
            problem = f"{path!r} has another type in the source, and replacing it would delete what it holds"
            raise failure("INVALID_STATE", f"{problem}: remove it from the destination, or sync with delete", path=path)
        if len(destination.entries) > in_both:
            for path, existing in destination.entries.items():
                if path not in source.entries:
                    self._departures.note(existing, None)
                    if self._settings.delete:
                        self._remove(folder, existing)

    def _settle_alike(self) -> None:
        for wanted, existing in self._alike:
            if self._departures.has_one_like(existing):
                self._in_doubt.append((wanted, existing))
            else:
                self._update_file(wanted, existing, same_content=True)

    def _doubt_renamed(self) -> None:
        """A file that the walk passed over as unchanged is in doubt after all if one like it has left its place."""
        for source, destination, rules in self._compared:
            for existing in filter(self._departures.has_one_like, destination.entries.values()):
                entry = source.entries.get(existing.path)
                if not entry or entry.kind != "file" or not self._is_unchanged(entry, existing):
                    continue
                if not is_left_out(entry, rules, self._settings):
                    self._in_doubt.append((dataclasses.replace(entry, mode=self._file_mode(entry)), existing))

    def _is_unchanged(self, entry: Entry, existing: Entry) -> bool:
        if entry.kind != existing.kind:
            return False
        if entry.kind == "file":
            return self._looks_the_same(entry, existing) and self._file_mode(entry) == existing.mode
        return entry.kind == "symlink" and entry.target == existing.target

    def _looks_the_same(self, entry: Entry, existing: Entry) -> bool:
        """A time in whole seconds, or one that both files may have got by being written together, proves nothing."""
        return (
            entry.size == existing.size
            and abs(entry.modified_ns - existing.modified_ns) < SAME_TIME_NS
            and entry.modified_ns % BILLION != 0
            and (entry.stamped or existing.stamped)
            and not self._settings.checksum
        )

    def _file_mode(self, entry: Entry) -> int:
        # A guest does not get to make setuid programs on the host.
        return entry.mode if self._settings.inward else entry.mode & 0o777

    def _compare_entries(self, folder: _Folder, entry: Entry, existing: Entry | None) -> None:
        if entry.kind == "other":
            self.plan.skipped.append(entry)
            return
        if existing and existing.kind != entry.kind:
            self._giving_way.add(existing.path)
            self._remove(folder, existing)
            existing = None
        if entry.kind == "file":
            self._compare_files(entry, existing)
        elif entry.kind == "symlink":
            self.plan.send.append(entry)
        else:
            # A folder keeps the setgid bit that it has, which it may have inherited.
            wanted = dataclasses.replace(entry, mode=entry.mode & 0o1777 | (existing.mode & 0o6000 if existing else 0))
            if not existing:
                self.plan.make_folders.append(wanted)
            else:
                self.plan.existing_folders[entry.path] = existing
                if wanted.mode != existing.mode:
                    self.plan.folder_modes.append(wanted)
            self._enter(folder, entry.path, in_source=True, in_destination=existing is not None)

    def _compare_files(self, entry: Entry, existing: Entry | None) -> None:
        wanted = dataclasses.replace(entry, mode=self._file_mode(entry))
        if not existing:
            self.plan.send.append(wanted)
        elif entry.size != existing.size:
            self._update_file(wanted, existing, same_content=False)
        elif self._looks_the_same(entry, existing):
            self._alike.append((wanted, existing))
        else:
            self._in_doubt.append((wanted, existing))

    def _update_file(self, wanted: Entry, existing: Entry, *, same_content: bool) -> None:
        other_mode = wanted.mode != existing.mode
        other_time = abs(wanted.modified_ns - existing.modified_ns) >= SAME_TIME_NS
        if existing.shared and (other_mode or other_time or not same_content):
            # Any change would reach its other links too. Only on the host does new content alone part it from them.
            self.plan.unshare += [existing] if other_mode or self._settings.inward else []
            self.plan.send.append(wanted)
            return
        if other_mode:
            self.plan.file_modes.append(wanted)
        if not same_content:
            self.plan.send.append(wanted)
        elif other_time:
            self.plan.file_times.append(wanted)

    def _remove(self, folder: _Folder, existing: Entry) -> None:
        is_folder = existing.kind == "directory"
        # A repository that only the destination has is somebody's work.
        if existing.path.endswith("/.git") or is_left_out(existing, folder.source_rules, self._settings):
            self._protected.append(existing.path)
            return
        if folder.ignored_in_destination or folder.destination_rules.ignores(existing.path, is_folder=is_folder):
            self._protected.append(existing.path)
            self._kept_by_own_rules.update(_folders_above(existing.path))
            return
        self.plan.remove.append(existing)
        if is_folder:
            self.plan.existing_folders[existing.path] = existing
            self._enter(folder, existing.path, in_source=False, in_destination=True)

    def _enter(self, parent: _Folder, path: str, *, in_source: bool, in_destination: bool) -> None:
        rules = parent.source_rules, parent.destination_rules
        ignored = parent.ignored_in_destination or parent.destination_rules.ignores(path, is_folder=True)
        self._next_level.append(_Folder(path, in_source, in_destination, *rules, ignored))

    def _spare_protected(self) -> None:
        """A folder stays if anything under it is excluded or ignored."""
        # Without these .gitignore files, the next sync would delete what they protect.
        rule_files = {f"{folder}/.gitignore" for folder in self._kept_by_own_rules} - self._giving_way
        self._protected += [entry.path for entry in self.plan.remove if entry.path in rule_files]
        staying: set[str] = set()
        for protected in self._protected:
            for path in protected, *_folders_above(protected):
                if path in self._giving_way:
                    whole = self._destination.top + protected
                    problem = f"{whole!r} is ignored or excluded, and would be lost if {path[1:]!r} were replaced"
                    raise failure("INVALID_STATE", f"{problem}: remove it, or exclude {path[1:]!r}", path=whole)
                staying.add(path)
        self.plan.remove = [entry for entry in self.plan.remove if entry.path not in staying]


def _folders_above(path: str) -> Iterator[str]:
    while path:
        path = path.rpartition("/")[0]
        yield path


def is_left_out(entry: Entry, rules: Rules, settings: Settings) -> bool:
    is_folder = entry.kind == "directory"
    return settings.excludes.matches(entry.path, is_folder=is_folder) or rules.ignores(entry.path, is_folder=is_folder)
