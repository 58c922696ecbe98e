"""The numbers and layouts of HTTP/2 (RFC 9113) that a client needs."""

import struct

import hpack

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, PUSH_PROMISE, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(10)
END_STREAM = ACK = 0x01
END_HEADERS = 0x04
PADDED = 0x08
HAS_PRIORITY = 0x20
ENABLE_PUSH, MAX_CONCURRENT_STREAMS, INITIAL_WINDOW_SIZE, MAX_FRAME_SIZE = range(2, 6)
CANCEL = 8

DEFAULT_WINDOW_BYTES = 65_535
DEFAULT_FRAME_BYTES = 16_384
MAX_31_BITS = 2**31 - 1

HEAD = struct.Struct(">IBI")
"""The length and the type in one word, the flags, and the stream."""
WORD = struct.Struct(">I")
SETTING = struct.Struct(">HI")


def head(kind: int, flags: int, stream: int, length: int) -> bytes:
    return HEAD.pack(length << 8 | kind, flags, stream)


def frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return head(kind, flags, stream, len(payload)) + payload


def unpadded(flags: int, payload: memoryview) -> memoryview:
    if not flags & PADDED:
        return payload
    if not payload or payload[0] >= len(payload):
        raise ValueError("a frame has more padding than bytes")
    return payload[1 : len(payload) - payload[0]]


def header_block(headers: list[tuple[str, str]]) -> bytes:
    """It uses no dynamic table, so the same bytes serve for any request on any connection."""
    encoder = hpack.Encoder()
    encoder.header_table_size = 0
    return encoder.encode([(name, value, True) for name, value in headers], huffman=False)
