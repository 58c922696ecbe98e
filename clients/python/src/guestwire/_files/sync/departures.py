from ..entry import Entry

# Some file systems and runtimes keep times only to the microsecond.
SAME_TIME_NS = 2000
_MILLISECOND_NS = 1_000_000


class Departures:
    """The sizes and times of the destination's files that the source no longer has at their paths.

    A rename keeps both, and the files of one `git clone` share their times. So such a file may now lie in the place of
    another, and look just like it.
    """

    def __init__(self) -> None:
        self._milliseconds_by_size: dict[int, set[int]] = {}

    def __bool__(self) -> bool:
        return bool(self._milliseconds_by_size)

    def note(self, existing: Entry, entry: Entry | None) -> None:
        """Takes what the destination has at a path, and what the source has there."""
        if existing.kind != "file" or not existing.size:
            return
        if entry and entry.size == existing.size and abs(entry.modified_ns - existing.modified_ns) < SAME_TIME_NS:
            return
        times = self._milliseconds_by_size.setdefault(existing.size, set())
        times.update((existing.modified_ns + error) // _MILLISECOND_NS for error in (-SAME_TIME_NS, SAME_TIME_NS))

    def has_one_like(self, existing: Entry) -> bool:
        times = self._milliseconds_by_size.get(existing.size)
        return times is not None and existing.modified_ns // _MILLISECOND_NS in times
