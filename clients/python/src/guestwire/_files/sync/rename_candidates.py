from ..entry import Entry

# Some file systems and runtimes keep times only to the microsecond.
SAME_TIME_NS = 2000
_MILLISECOND_NS = 1_000_000


class RenameCandidates:
    """Finds files that look unchanged but may have been replaced by a rename.

    A rename keeps a file's size and time, and the files of one `git clone` often share their time. So after `mv a b` in
    the source, `b` can have the same size and time as the destination's old `b`. To catch that, this class records the
    size and time of each destination file that the source has removed or changed, such as `a`. Any other file with that
    size and time must be compared by checksum.
    """

    def __init__(self) -> None:
        self._milliseconds_by_size: dict[int, set[int]] = {}

    def __bool__(self) -> bool:
        return bool(self._milliseconds_by_size)

    def add(self, existing: Entry, entry: Entry | None) -> None:
        """Records the destination's file, unless `entry`, the source's at that path, has the same size and time."""
        if existing.kind != "file" or not existing.size:
            return
        if entry and entry.size == existing.size and abs(entry.modified_ns - existing.modified_ns) < SAME_TIME_NS:
            return
        times = self._milliseconds_by_size.setdefault(existing.size, set())
        times.update((existing.modified_ns + error) // _MILLISECOND_NS for error in (-SAME_TIME_NS, SAME_TIME_NS))

    def matches(self, existing: Entry) -> bool:
        times = self._milliseconds_by_size.get(existing.size)
        return times is not None and existing.modified_ns // _MILLISECOND_NS in times
