"""A backend whose answers a test writes frame by frame."""

import base64
import contextlib
import json
import struct

import hpack
from hyperframe.frame import ContinuationFrame, DataFrame, Frame, HeadersFrame, RstStreamFrame, SettingsFrame
from sockets import serving

import guestwire
from guestwire.v1 import errors_pb2, system_pb2

STREAM = "application/connect+proto"
PREFACE_BYTES = 24


def envelope(message):
    return struct.pack(">BI", 0, message.ByteSize()) + message.SerializeToString()


class Call:
    def __init__(self, connection, stream, method):
        self.send, self.stream, self.method = connection.sendall, stream, method
        self.body = b""

    def answer(self, body, content_type="application/proto", status=200, length=None, end=True):
        headers = [(":status", str(status)), ("content-type", content_type)]
        block = hpack.Encoder().encode(headers + ([("content-length", str(length))] if length else []))
        # In two frames, and padded, as no agent sends it.
        self.send(HeadersFrame(self.stream, block[:5], pad_length=2, flags=["PADDED"]).serialize())
        self.send(ContinuationFrame(self.stream, block[5:], flags=["END_HEADERS"]).serialize())
        for part in [body] if isinstance(body, bytes) else body:
            self.data(part)
        if end:
            self.send(DataFrame(self.stream, flags=["END_STREAM"]).serialize())

    def refuse(self, status, **detail):
        value = base64.b64encode(errors_pb2.ErrorDetail(**detail).SerializeToString()).decode()
        error = {"code": status, "message": "no", "details": [{"type": "guestwire.v1.ErrorDetail", "value": value}]}
        self.answer(json.dumps(error).encode(), "application/json", 400)

    def reset(self):
        self.send(RstStreamFrame(self.stream, error_code=2).serialize())

    def data(self, data, frame_bytes=16384):
        """Pays no heed to the client's windows."""
        for at in range(0, len(data), frame_bytes):
            self.send(DataFrame(self.stream, data[at : at + frame_bytes]).serialize())


@contextlib.contextmanager
def backend(respond, on_reset=lambda stream: None, info=None, **options):
    """Yields a VM whose calls, but for Info, go to `respond`. `info` holds fields of the answer to Info."""
    info = system_pb2.InfoResponse(instance_id="i", **info or {}).SerializeToString()

    def handle(connection):
        decoder, calls = hpack.Decoder(), {}
        with connection.makefile("rb") as source:
            source.read(PREFACE_BYTES)
            connection.sendall(SettingsFrame(0).serialize())
            while head := source.read(9):
                frame, length = Frame.parse_frame_header(memoryview(head))
                frame.parse_body(memoryview(source.read(length)))
                if isinstance(frame, HeadersFrame):
                    method = dict(decoder.decode(frame.data))[":path"].rpartition("/")[2]
                    calls[frame.stream_id] = Call(connection, frame.stream_id, method)
                elif isinstance(frame, RstStreamFrame):
                    on_reset(frame.stream_id)
                elif isinstance(frame, DataFrame):
                    call = calls[frame.stream_id]
                    call.body += frame.data
                    if "END_STREAM" in frame.flags and call.method == "Info":
                        call.answer(info)
                    elif "END_STREAM" in frame.flags:
                        respond(call)

    options = {"reconnect": 0, **options}
    with serving(handle) as path, contextlib.closing(guestwire.connect(f"unix:{path}", **options)) as vm:
        yield vm
