"""A value that only a newer backend knows fails no call, and never passes for a success."""

import pytest
from scripted_backend import STREAM, envelope

from guestwire import Output
from guestwire.v1 import process_pb2 as pb
from guestwire.v1 import watch_pb2
from guestwire.v1.execution_pb2 import Event

NEW = 99
RUNNING = {"id": "a", "status": "STATUS_RUNNING"}
EXITED = {"id": "a", "status": "STATUS_EXITED", "exit": {"code": 0}}
FINISHED = {"finished_at": {"seconds": 1}}


def answering(backend, message):
    return backend(lambda call: call.answer(message.SerializeToString()))


def streaming(backend, *events):
    def respond(call):
        if call.method == "Stream":
            call.answer([envelope(Event(**event)) for event in events], STREAM)
        else:
            call.answer(b"")

    return backend(respond)


@pytest.mark.parametrize(("fields", "active"), [({}, True), (FINISHED, False)])
def test_an_unknown_status_is_final_if_it_has_finished(backend, fields, active):
    with answering(backend, pb.GetResponse(record={**EXITED, "status": NEW, "cause": NEW, **fields})) as vm:
        record = vm.executions.get("a")
    assert (record.status, record.cause, record.active, record.ok) == ("unknown", "unknown", active, False)


@pytest.mark.parametrize("record", [{**EXITED, "status": NEW, **FINISHED}, {**EXITED, "exit": {}}])
def test_an_exec_with_an_unknown_ending_raises_and_keeps_its_output(backend, fails, record):
    with (
        answering(backend, pb.ExecResponse(record=record, stdout=b"a")) as vm,
        fails("INTERRUPTED", started="yes") as caught,
    ):
        vm.exec(["true"])
    result = caught.value.detail.result
    assert (result.stdout, result.record.status, result.ok) == (b"a", "unknown", False)


def test_an_exit_of_an_unknown_kind(backend, fails):
    with streaming(backend, {"record": RUNNING}, {"exit": {"exit": {}}}, {"end": {**EXITED, "exit": {}}}) as vm:
        child = vm.spawn(["true"], id="a")
        assert child.result().status == "unknown"
        with fails("INTERRUPTED"):
            child.wait()


@pytest.mark.parametrize(
    ("status", "code"),
    [("aborted", "ABORTED"), ("deadline_exceeded", "TIMED_OUT"), ("data_loss", "INTERRUPTED"), ("unknown", "INTERNAL")],
)
def test_an_unknown_error_code_goes_by_its_status(backend, fails, status, code):
    calls = []

    def respond(call):
        calls.append(call.method)
        call.refuse(status, code=NEW, started=NEW)

    with backend(respond) as vm, fails(code, started="unknown"):
        vm.exec(["true"])
    assert calls == ["Exec"]


def test_an_unknown_stream_is_stderr_or_in_a_terminal_a_gap(backend, fails):
    rest = {"output": {"stream": NEW, "data": b"new", "cursor": 3}}, {"end": {**EXITED, "output_bytes": 3}}
    with streaming(backend, {"record": RUNNING}, *rest) as vm:
        assert vm.spawn(["true"], id="a").communicate() == (b"", b"new")
    with streaming(backend, {"record": {**RUNNING, "terminal": {}}}, *rest) as vm, fails("EXPIRED", missing_bytes=3):
        vm.terminal(["true"], id="a").output.read()


def test_a_gap_of_unknown_size_is_told_though_it_has_no_bytes(backend, fails):
    events = (
        {"record": RUNNING},
        {"output": {"stream": "OUTPUT_STREAM_STDERR", "data": b"a", "cursor": 1}},
        {"gap": {"cursor": 1, "size_unknown": True}},
        {"end": {**EXITED, "output_bytes": 1}},
    )
    gap, told = Output("gap", b"", 1, 0, size_unknown=True), []
    with streaming(backend, *events) as vm:
        child = vm.spawn(["true"], id="a")
        child.result()
        assert list(child.events()) == [Output("stderr", b"a", 1), gap]
        assert (vm.spawn(["true"], id="a", on_gap=told.append).communicate(), told) == ((b"", b"a"), [gap])
        with fails("INTERRUPTED", "unknown amount"):
            vm.spawn(["true"], id="a").stdout.read()


def watching(backend, **event):
    return answering(backend, watch_pb2.WatchResponse(cursor="c", events=[{"cursor": "c", **event}]))


def test_a_watch_event_of_an_unknown_type_is_an_overflow_even_with_no_path(backend):
    with watching(backend, type=NEW) as vm, vm.files.watch("/") as watch:
        event = next(iter(watch))
    assert (event.type, event.path) == ("overflow", ".")


@pytest.mark.parametrize("event", [{"type": "FILE_EVENT_TYPE_OVERFLOW"}, {"type": NEW, "path": ".."}])
def test_any_other_watch_event_needs_a_path_inside_the_watched_one(backend, fails, event):
    with watching(backend, **event) as vm, fails("PROTOCOL_ERROR"):
        vm.files.watch("/")
