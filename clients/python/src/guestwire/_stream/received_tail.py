from .._records import Output
from ..v1 import process_pb2 as pb

_MAX_BYTES = 4096
_FNV_OFFSET_BASIS = 0x811C9DC5
_FNV_PRIME = 0x01000193


class ReceivedTail:
    """The last bytes of output that have arrived.

    A new stream sends their hash. A backend that was restored from a snapshot may have other bytes at that place in its
    log, and then refuses the stream.
    """

    def __init__(self) -> None:
        self._data = b""

    def add(self, output: Output) -> None:
        self._data = b"" if output.stream == "gap" else (self._data + output.data[-_MAX_BYTES:])[-_MAX_BYTES:]

    def summary(self) -> pb.ReceivedTail | None:
        fnv1a = _FNV_OFFSET_BASIS
        for byte in self._data:
            fnv1a = (fnv1a ^ byte) * _FNV_PRIME & 0xFFFF_FFFF
        return pb.ReceivedTail(bytes=len(self._data), fnv1a=fnv1a) if self._data else None
