"""Works out what a sync must do, without changing anything. `apply.py` carries the plan out.

The guest is untrusted, so the host decides what is ignored and removed, whichever side is the source. Planning has
three steps:

1. Walk both trees together, one level at a time, without entering the folders that the source ignores. New files and
   files of another size are sent. Files with the same size and time are taken to be unchanged. Files with the same size
   and another time are queued for a checksum.
2. Also queue the files that stat_top unchanged but may have been replaced by a rename (see `RenameCandidates`).
3. Compare the checksums. A file that differs is sent, and any other only has its mode and time corrected.
"""

import asyncio
import dataclasses
from collections.abc import Iterator

from ..._errors import VMError, failure
from ..._tasks import both
from ..entry import BILLION, Entry
from .ignore import Rules
from .rename_candidates import SAME_TIME_NS, RenameCandidates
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
    """The changes of one pass.

    Entries describe the wanted state, except in `remove`, `unshare` and `existing_folders`, which describe the current
    one.
    """

    send: list[Entry] = dataclasses.field(default_factory=list)
    make_folders: list[Entry] = dataclasses.field(default_factory=list)
    folder_modes: list[Entry] = dataclasses.field(default_factory=list)
    file_modes: list[Entry] = dataclasses.field(default_factory=list)
    file_times: list[Entry] = dataclasses.field(default_factory=list)
    remove: list[Entry] = dataclasses.field(default_factory=list)
    unshare: list[Entry] = dataclasses.field(default_factory=list)
    """Files that are removed only to separate them from their other hard links, and are then sent again."""
    skipped: list[Entry] = dataclasses.field(default_factory=list)
    existing_folders: dict[str, Entry] = dataclasses.field(default_factory=dict)
    ignored_folders: list[str] = dataclasses.field(default_factory=list)
    """The source's ignored or excluded folders, shallowest first."""
    seen: dict[str, tuple[Listing, Rules]] = dataclasses.field(default_factory=dict)
    """Each source folder that the walk entered, with its listing and the rules in force in it."""


@dataclasses.dataclass(slots=True)
class _Folder:
    path: str
    in_source: bool
    """False for a folder that is being removed."""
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
        self._need_checksum: list[tuple[Entry, Entry]] = []
        """Pairs of files with the same size, which only a checksum can tell apart."""
        self._alike: list[tuple[Entry, Entry]] = []
        """Pairs of files with the same size and time, which may still need another mode."""
        self._compared: list[tuple[Listing, Listing, Rules]] = []
        """The folders that both sides have. They are kept for the rename check, which needs the finished walk."""
        self._rename_candidates = RenameCandidates()
        self._protected: list[str] = []
        self._kept_by_own_rules: set[str] = set()
        """The folders that contain a path which only the destination's ignore rules protect from removal."""
        self._required: set[str] = set()
        """The paths that must be removed, because the source has an entry of another type there."""

    @property
    def reads_content(self) -> bool:
        return bool(self._need_checksum or self.plan.send)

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
        if self._rename_candidates:
            await asyncio.to_thread(self._check_for_renames)

    def compare_file(self, source: Entry, existing: Entry | None) -> None:
        """Plans for a source that is a single file. No ignore rules apply."""
        if existing and existing.kind != "file":
            self.plan.remove.append(existing)
        self._compare_files(source, existing if existing and existing.kind == "file" else None)
        self._settle_alike()

    async def compare_checksums(self) -> None:
        paths = [wanted.path for wanted, _ in self._need_checksum]
        digests = await both(self._source.checksums(paths), self._destination.checksums(paths))
        for (wanted, existing), ours, theirs in zip(self._need_checksum, *digests, strict=True):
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
            # Test this first. Most files are unchanged, and the test is far cheaper than evaluating the ignore rules.
            if existing and self._is_unchanged(entry, existing):
                continue
            if existing:
                self._rename_candidates.add(existing, entry)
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
                    self._rename_candidates.add(existing, None)
                    if self._settings.delete:
                        self._remove(folder, existing)

    def _settle_alike(self) -> None:
        for wanted, existing in self._alike:
            if self._rename_candidates.matches(existing):
                self._need_checksum.append((wanted, existing))
            else:
                self._update_file(wanted, existing, same_content=True)

    def _check_for_renames(self) -> None:
        """Queues a checksum for each file that the walk took to be unchanged but that a rename may have replaced."""
        for source, destination, rules in self._compared:
            for existing in filter(self._rename_candidates.matches, destination.entries.values()):
                entry = source.entries.get(existing.path)
                if not entry or entry.kind != "file" or not self._is_unchanged(entry, existing):
                    continue
                if not is_left_out(entry, rules, self._settings):
                    self._need_checksum.append((dataclasses.replace(entry, mode=self._file_mode(entry)), existing))

    def _is_unchanged(self, entry: Entry, existing: Entry) -> bool:
        if entry.kind != existing.kind:
            return False
        if entry.kind == "file":
            return self._looks_the_same(entry, existing) and self._file_mode(entry) == existing.mode
        return entry.kind == "symlink" and entry.target == existing.target

    def _looks_the_same(self, entry: Entry, existing: Entry) -> bool:
        """Returns whether equal sizes and times imply equal content. Two kinds of equal time prove nothing.

        A time of whole seconds was probably set by an archive or a build. And if neither file has had its time set
        explicitly, then two programs merely wrote in the same clock tick.
        """
        return (
            entry.size == existing.size
            and abs(entry.modified_ns - existing.modified_ns) < SAME_TIME_NS
            and entry.modified_ns % BILLION != 0
            and (entry.stamped or existing.stamped)
            and not self._settings.checksum
        )

    def _file_mode(self, entry: Entry) -> int:
        # Drop setuid and setgid, which would let the guest's content run with the rights of the host's user.
        return entry.mode if self._settings.inward else entry.mode & 0o777

    def _compare_entries(self, folder: _Folder, entry: Entry, existing: Entry | None) -> None:
        if entry.kind == "other":
            self.plan.skipped.append(entry)
            return
        if existing and existing.kind != entry.kind:
            self._required.add(existing.path)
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
            self._need_checksum.append((wanted, existing))

    def _update_file(self, wanted: Entry, existing: Entry, *, same_content: bool) -> None:
        other_mode = wanted.mode != existing.mode
        other_time = abs(wanted.modified_ns - existing.modified_ns) >= SAME_TIME_NS
        if existing.shared and (other_mode or other_time or not same_content):
            # Changing the file in place would also change its other hard links, so send it again. It must be removed
            # first, unless it is on the host and keeps its mode: `place_file` then replaces it anyway.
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
        # Never delete a repository that only the destination has, since its history could not be recovered.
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
        """Takes the folders that contain an excluded or ignored path off the list of removals."""
        # Without these .gitignore files, the next sync would delete what they protect.
        rule_files = {f"{folder}/.gitignore" for folder in self._kept_by_own_rules} - self._required
        self._protected += [entry.path for entry in self.plan.remove if entry.path in rule_files]
        staying: set[str] = set()
        for protected in self._protected:
            for path in protected, *_folders_above(protected):
                if path in self._required:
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
