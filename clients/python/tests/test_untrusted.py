"""When a backend breaks the rules, the client must raise a VMError, and must not use memory without bound."""

import itertools
import struct
import threading
import tracemalloc

import pytest
from agent_process import until
from hyperframe.frame import GoAwayFrame, PingFrame
from scripted_backend import PING, STREAM, STREAM_END, envelope, frame, scripted

from guestwire.v1 import files_pb2, process_pb2
from guestwire.v1.execution_pb2 import Event

RUNNING = {"id": "a", "status": "STATUS_RUNNING"}
EXITED = {"id": "a", "status": "STATUS_EXITED", "exit": {"code": 0}}
BEGUN = envelope(Event(record=RUNNING))
JSON = "application/json"


def output(data, cursor):
    return envelope(Event(output={"stream": "OUTPUT_STREAM_STDOUT", "data": data, "cursor": cursor}))


def exec_answer(**fields):
    return process_pb2.ExecResponse(**fields).SerializeToString()


@pytest.mark.parametrize(
    ("answer", "code", "words"),
    [
        ({"body": b""}, "PROTOCOL_ERROR", "no record"),
        ({"body": exec_answer(record=RUNNING)}, "PROTOCOL_ERROR", "running"),
        ({"body": exec_answer(record={**EXITED, "exit": None})}, "PROTOCOL_ERROR", "no exit"),
        ({"body": exec_answer(record={**EXITED, "exit": {"signal": {}}})}, "PROTOCOL_ERROR", "neither"),
        ({"body": exec_answer(record={**EXITED, "exit": {"code": 256}})}, "PROTOCOL_ERROR", "neither"),
        ({"body": exec_answer(record={**EXITED, "output_bytes": 9}, stdout=b"a")}, "PROTOCOL_ERROR", "1 of 9"),
        ({"body": b"\x0a\xe0\xc6\x5b" + b"\xd2\x01\x00" * 500_000}, "PROTOCOL_ERROR", "fields"),
        ({"body": bytes(10 << 20)}, "PROTOCOL_ERROR", ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_answer(backend, fails, answer, code, words):
    with backend(lambda call: call.answer(**answer)) as vm, fails(code, words, started="unknown"):
        vm.exec(["true"])


@pytest.mark.parametrize(
    ("answer", "code", "words"),
    [
        ({"body": exec_answer(record=EXITED), "length": 999}, "UNAVAILABLE", "cut short"),
        ({"body": b"<html>", "content_type": "text/html"}, "PROTOCOL_ERROR", "is it an agent"),
        ({"body": b"[" * 100_000, "status": 502}, "UNAVAILABLE", "HTTP 502"),
        ({"body": b"[" * 100_000, "status": 502, "content_type": JSON}, "PROTOCOL_ERROR", "cannot be read"),
        ({"body": b'{"code": "aborted"}', "status": 409, "content_type": JSON}, "UNAVAILABLE", "aborted"),
        ({"body": b'{"message": [7]}', "status": 409, "content_type": JSON}, "PROTOCOL_ERROR", "cannot be read"),
        ({"body": b'{"details": [7]}', "status": 409, "content_type": JSON}, "PROTOCOL_ERROR", "cannot be read"),
        (
            {
                "body": b'{"code": "x", "details": [{"type": "guestwire.v1.ErrorDetail", "value": "/w"}]}',
                "status": 400,
                "content_type": JSON,
            },
            "PROTOCOL_ERROR",
            "detail",
        ),
        ({"body": itertools.repeat(bytes(1 << 20)), "status": 500, "content_type": JSON}, "PROTOCOL_ERROR", ""),
        ({"body": itertools.repeat(bytes(1 << 20))}, "PROTOCOL_ERROR", ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_answer_over_http(fails, answer, code, words):
    with scripted("http2", lambda call: call.answer(**answer)) as vm, fails(code, words, started="unknown"):
        vm.exec(["true"])


@pytest.mark.parametrize(
    ("events", "code", "words"),
    [
        ([output(b"a", 1)], "PROTOCOL_ERROR", "one record"),
        ([BEGUN, BEGUN], "PROTOCOL_ERROR", "one record"),
        ([envelope(Event(record={**RUNNING, "id": "b"}))], "PROTOCOL_ERROR", "another execution"),
        ([BEGUN, output(b"a", 2)], "PROTOCOL_ERROR", "from cursor 1"),
        ([BEGUN, output(b"a", 1), output(b"a", 1)], "PROTOCOL_ERROR", "from cursor 0"),
        ([BEGUN, envelope(Event(end={**EXITED, "output_bytes": 5}))], "PROTOCOL_ERROR", "0 of 5"),
        ([BEGUN, struct.pack(">BI", 0, 1 << 31)], "PROTOCOL_ERROR", "larger than"),
        ([BEGUN, STREAM_END], "UNAVAILABLE", "ended before"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_stream(backend, fails, events, code, words):
    with backend(lambda call: call.answer(events, STREAM)) as vm, fails(code, words):
        vm.spawn(["true"], id="a").stdout.read()


def test_a_stream_that_ends_inside_a_message(backend, wire, fails):
    """Over HTTP a proxy may have cut the answer short, so there it counts as a lost connection."""
    code, words = ("UNAVAILABLE", "ended before") if wire == "http2" else ("PROTOCOL_ERROR", "middle of a message")
    with backend(lambda call: call.answer([BEGUN, output(b"abc", 3)[:-1]], STREAM)) as vm, fails(code, words):
        vm.spawn(["true"], id="a").stdout.read()


def test_a_flood_of_unread_output_is_cut_off(backend, wire, fails):
    flood = itertools.chain([BEGUN], (output(bytes(1 << 16), n << 16) for n in itertools.count(1)))
    stopped = threading.Event()

    def respond(call):
        try:
            call.answer(flood, STREAM)
        finally:
            stopped.set()

    with backend(respond) as vm:
        tracemalloc.start()
        child = vm.spawn(["true"], id="a")
        stopped.wait()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 32 << 20
        with fails("PROTOCOL_ERROR", "window" if wire == "http2" else "credit"):
            child.stdout.read()


def test_a_flood_of_pings_from_a_peer_that_does_not_read(backend, wire, fails):
    ping = PingFrame(0, bytes(8)).serialize() if wire == "http2" else frame(PING)

    def respond(call):
        while True:
            call.send(ping * 4096)

    with backend(respond) as vm, fails("PROTOCOL_ERROR", "does not read"):
        vm.exec(["true"])


def test_a_file_whose_stream_just_stops_is_not_whole(backend, fails):
    part = envelope(files_pb2.ReadResponse(data=b"the first half", version="1"))
    with backend(lambda call: call.answer([part], STREAM)) as vm, fails("UNAVAILABLE", "ended before the file"):
        vm.files.read("a")


def test_a_call_goes_on_after_a_goaway():
    def respond(call):
        call.send(GoAwayFrame(0, last_stream_id=call.number).serialize())
        call.answer(exec_answer(record={**EXITED, "output_bytes": 2}, stdout=b"ok"))

    with scripted("http2", respond) as vm:
        assert vm.exec(["true"]).stdout == b"ok"


def test_late_frames_of_a_cancelled_call_get_no_further_resets(backend):
    part = envelope(files_pb2.ReadResponse(data=b"a", version="1"))
    reads, resets = [], []

    def respond(call):
        if call.method == "ReadStream":
            reads.append(call)
            call.answer([part], STREAM, end=False)
        else:
            reads[0].data(part * 100, frame_bytes=len(part))
            call.answer(files_pb2.StatResponse(file={"type": "FILE_TYPE_FILE"}).SerializeToString())

    with backend(respond, on_reset=resets.append) as vm:
        vm.files.open("a").close()
        # The backend sends late frames for the closed read before it answers each Stat. Any reset that the first ones
        # cause reaches the backend before the second Stat does.
        vm.files.stat("a")
        vm.files.stat("a")
        assert resets == [reads[0].number]


def test_silence(backend, fails):
    calls = []
    with backend(calls.append, silence=2) as vm, fails("UNAVAILABLE", "silent"):
        vm.exec(["true"])
    assert until(lambda: len(calls) == 1)


def test_a_list_that_never_ends(backend, fails):
    page = process_pb2.ListResponse(next_page_token="again").SerializeToString()
    with backend(lambda call: call.answer(page)) as vm, fails("PROTOCOL_ERROR", "had not ended"):
        vm.executions.list()


def tree_of(backend, entries):
    """A guest whose folder "top" lists `entries`, and whose every other folder holds a file "x"."""

    def respond(call):
        if call.method == "Stat":
            call.answer(files_pb2.StatResponse(file={"type": "FILE_TYPE_DIRECTORY", "mode": 0o755}).SerializeToString())
        elif call.method == "ListDirectory":
            top = files_pb2.ListDirectoryRequest.FromString(call.body).path == "top"
            listed = entries if top else [{"name": "x", "type": "FILE_TYPE_FILE"}]
            call.answer(files_pb2.ListDirectoryResponse(entries=listed).SerializeToString())
        else:
            call.answer([envelope(files_pb2.ReadResponse(data=b"owned", eof=True)), STREAM_END], STREAM)

    return backend(respond)


@pytest.mark.parametrize("name", ["..", "../escaped", "/escaped", "", "a\0b"])
def test_a_copy_refuses_a_name_that_leaves_its_folder(backend, fails, tmp_path, name):
    with tree_of(backend, [{"name": name, "type": "FILE_TYPE_FILE"}]) as vm, fails("PROTOCOL_ERROR", "named"):
        vm.files.copy_out("top", tmp_path / "copy", recursive=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("order", [1, -1])
def test_a_copy_writes_through_no_link(backend, tmp_path, order):
    (outside := tmp_path / "outside").mkdir()
    link = {"name": "a", "type": "FILE_TYPE_SYMLINK", "link_target": str(outside)}
    folder = {"name": "a", "type": "FILE_TYPE_DIRECTORY", "mode": 0o777}
    with tree_of(backend, [link, folder][::order]) as vm, pytest.raises((IsADirectoryError, PermissionError)):
        vm.files.copy_out("top", tmp_path / "once", recursive=True)
    (twice := tmp_path / "twice").mkdir()
    with tree_of(backend, [link]) as vm:
        vm.files.copy_out("top", twice, recursive=True)
    with tree_of(backend, [folder]) as vm, pytest.raises(FileExistsError):
        vm.files.copy_out("top", twice, recursive=True)
    assert list(outside.iterdir()) == []


def test_a_copy_makes_no_setuid_program(backend, tmp_path):
    with tree_of(backend, [{"name": "a", "type": "FILE_TYPE_FILE", "mode": 0o6755}]) as vm:
        vm.files.copy_out("top", tmp_path, recursive=True)
    assert (tmp_path / "top/a").stat().st_mode & 0o7777 == 0o755


def test_input_that_the_backend_has_no_memory_for_is_sent_again(backend):
    writes = []

    def respond(call):
        if call.method == "Stream":
            record = {"id": "a", "status": "STATUS_RUNNING", "input": {"limit": 100}}
            call.answer(envelope(Event(record=record)), STREAM, end=False)
        elif call.method != "WriteInput":
            call.answer(b"")
        else:
            request = process_pb2.WriteInputRequest.FromString(call.body)
            writes.append((request.offset, request.data))
            if len(writes) <= 2:
                call.refuse("resource_exhausted", code="ERROR_CODE_QUOTA_EXCEEDED")
            else:
                state = {"offset": request.offset + len(request.data), "limit": 100, "ended": request.eof}
                call.answer(process_pb2.WriteInputResponse(input=state).SerializeToString())

    with backend(respond) as vm:
        stdin = vm.spawn(["cat"], id="a").stdin
        stdin.write(b"abc")
        stdin.close()
    assert writes[:3] == [(0, b"abc")] * 3
