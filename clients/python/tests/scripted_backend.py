"""A backend whose answers a test writes frame by frame, on either wire. It ignores flow control and pings."""

import base64
import contextlib
import json
import struct

import hpack
from connectrpc.code import Code
from hyperframe.frame import ContinuationFrame, DataFrame, Frame, HeadersFrame, RstStreamFrame, SettingsFrame
from sockets import serving

import guestwire
from guestwire.v1 import errors_pb2, frames_pb2, system_pb2

STREAM = "application/connect+proto"
STREAM_END = struct.pack(">BI", 2, 2) + b"{}"
"""The message that ends a stream in the Connect protocol. In frames, an END frame does that instead."""
OFFER = bytes.fromhex("505249202a20485454502f322e300d0a0d0a534d0d0a0d0a 000006040000000000 f67700000001")
GREETING, OPEN, DATA, END, RESET, CREDIT, PING, PONG = range(1, 9)


def envelope(message):
    data = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack(">BI", 0, len(data)) + data


def frame(kind, number=0, payload=b""):
    data = payload if isinstance(payload, bytes) else payload.SerializeToString()
    return len(data).to_bytes(3, "big") + struct.pack(">BBI", kind, 0, number) + data


def read_frames(source):
    """Yields each frame's type, call number and payload."""
    while len(head := source.read(9)) == 9:
        yield head[3], int.from_bytes(head[5:], "big"), source.read(int.from_bytes(head[:3], "big"))


class Call:
    def __init__(self, connection, number, path):
        self.send, self.number, self.method = connection.sendall, number, path.rpartition("/")[2]
        self.body = b""
        """The request's message."""

    def data(self, data, frame_bytes=16384):
        for at in range(0, len(data), frame_bytes):
            self.send(self.data_frame(data[at : at + frame_bytes]))


class Http2Call(Call):
    def answer(self, body, content_type="application/proto", status=200, length=None, end=True):
        headers = [(":status", str(status)), ("content-type", content_type)]
        block = hpack.Encoder().encode(headers + ([("content-length", str(length))] if length else []))
        # The headers are padded and split over two frames, which is valid but which the agent never does.
        self.send(HeadersFrame(self.number, block[:5], pad_length=2, flags=["PADDED"]).serialize())
        self.send(ContinuationFrame(self.number, block[5:], flags=["END_HEADERS"]).serialize())
        for part in [body] if isinstance(body, bytes) else body:
            self.data(part)
        if end:
            self.send(DataFrame(self.number, flags=["END_STREAM"]).serialize())

    def refuse(self, status, **detail):
        value = base64.b64encode(errors_pb2.ErrorDetail(**detail).SerializeToString()).decode()
        error = {"code": status, "message": "no", "details": [{"type": "guestwire.v1.ErrorDetail", "value": value}]}
        self.answer(json.dumps(error).encode(), "application/json", 400)

    def reset(self):
        self.send(RstStreamFrame(self.number, error_code=2).serialize())

    def data_frame(self, data):
        return DataFrame(self.number, data).serialize()


class FramesCall(Call):
    def answer(self, body, content_type=None, end=True):
        """Takes the same `body` as `Http2Call.answer`: messages in envelopes for a stream, or else one bare message."""
        parts = [envelope(body)] if content_type != STREAM else [body] if isinstance(body, bytes) else body
        for part in parts:
            if part != STREAM_END:
                self.data(part)
        if end:
            self.end()

    def refuse(self, status, **detail):
        self.end(frames_pb2.End(status=list(Code).index(Code(status)) + 1, message="no", detail=detail))

    def end(self, payload=b""):
        self.send(frame(END, self.number, payload))

    def reset(self):
        self.send(frame(RESET, self.number))

    def data_frame(self, data):
        return frame(DATA, self.number, data)


def _serve_http2(connection, source, respond, on_reset):
    decoder, calls = hpack.Decoder(), {}
    connection.sendall(SettingsFrame(0).serialize() + SettingsFrame(0, flags=["ACK"]).serialize())
    while head := source.read(9):
        got, length = Frame.parse_frame_header(memoryview(head))
        got.parse_body(memoryview(source.read(length)))
        if isinstance(got, HeadersFrame):
            calls[got.stream_id] = Http2Call(connection, got.stream_id, dict(decoder.decode(got.data))[":path"])
        elif isinstance(got, RstStreamFrame):
            on_reset(got.stream_id)
        elif isinstance(got, DataFrame):
            calls[got.stream_id].body += got.data
            if "END_STREAM" in got.flags:
                respond(calls[got.stream_id])


def _serve_frames(connection, source, respond, on_reset):
    calls = {}
    connection.sendall(frame(GREETING, 0, frames_pb2.Greeting(max_calls=100, credit=1 << 30)))
    for kind, number, payload in read_frames(source):
        if kind == OPEN:
            calls[number] = FramesCall(connection, number, frames_pb2.Open.FromString(payload).path)
        elif kind == RESET:
            on_reset(number)
        elif kind == DATA:
            calls[number].body += payload
        elif kind == END:
            calls[number].body = calls[number].body[5:]
            respond(calls[number])


@contextlib.contextmanager
def scripted(wire, respond, on_reset=lambda number: None, info=None, **options):
    """Yields a VM whose calls, except Info, go to `respond`. `info` holds fields of the answer to Info."""
    info = system_pb2.InfoResponse(instance_id="i", **info or {}).SerializeToString()
    serve = {"frames": _serve_frames, "http2": _serve_http2}[wire]

    def handle(connection):
        with connection.makefile("rb") as source:
            if source.read(len(OFFER)) == OFFER:
                serve(connection, source, lambda it: it.answer(info) if it.method == "Info" else respond(it), on_reset)

    options = {"reconnect": 0, **options}
    with serving(handle) as path, contextlib.closing(guestwire.connect(f"unix:{path}", **options)) as vm:
        yield vm
