from collections import deque

# Smaller writes are gathered into one piece, so that the number of pieces stays small beside the number of bytes.
_SMALL_BYTES = 32 << 10


class KeptInput:
    """The input that the backend has yet to accept. A large write is kept as it was given, and is not copied."""

    def __init__(self) -> None:
        self._pieces: deque[bytes | bytearray] = deque()
        self._held_bytes = 0
        self._dropped_bytes = 0
        """How many bytes at the start of the first piece have been dropped."""

    def __len__(self) -> int:
        return self._held_bytes - self._dropped_bytes

    def append(self, data: bytes) -> None:
        self._held_bytes += len(data)
        last = self._pieces[-1] if self._pieces else None
        if len(data) >= _SMALL_BYTES:
            self._pieces.append(data)
        elif isinstance(last, bytearray) and len(last) < _SMALL_BYTES:
            last += data
        elif data:
            self._pieces.append(bytearray(data))

    def drop(self, count: int) -> None:
        """Forgets the oldest bytes."""
        self._dropped_bytes += min(count, len(self))
        while self._pieces and len(self._pieces[0]) <= self._dropped_bytes:
            length = len(self._pieces.popleft())
            self._held_bytes -= length
            self._dropped_bytes -= length

    def between(self, start: int, end: int) -> bytes:
        """Returns a range, whose offsets count from the oldest byte that is kept.

        The search begins at the newest piece, since that is the one most often asked for.
        """
        parts: list[memoryview] = []
        piece_start = len(self)
        for piece in reversed(self._pieces):
            piece_start -= len(piece)
            if piece_start < end:
                parts.append(memoryview(piece)[max(start - piece_start, 0) : end - piece_start])
            if piece_start <= start:
                break
        return b"".join(reversed(parts))
