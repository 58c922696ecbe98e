"""What a start tells the backend, and when its ending is confirmed. A scripted backend shows each request."""

import math
import types

import pytest
from agent_process import until
from scripted_backend import STREAM, envelope

from guestwire.v1 import process_pb2 as pb
from guestwire.v1.execution_pb2 import Event

EXITED = {"id": "a", "status": "STATUS_EXITED", "exit": {"code": 0}}
INFO = {"capabilities": ["confirm", "resume"], "limits": {"max_timeout_ms": 5000}}


class Script:
    """Answers every start with the ending of a program that printed "ab", unless `special` has another answer."""

    def __init__(self, **special):
        self.calls, self.special = [], special

    def __call__(self, call):
        self.calls.append(call)
        ended = {**EXITED, "output_bytes": 2}
        if call.method in self.special:
            self.special[call.method](call)
        elif call.method == "Exec":
            call.answer(pb.ExecResponse(record=ended, stdout=b"ab").SerializeToString())
        elif call.method == "Stream":
            output = {"stream": "OUTPUT_STREAM_STDOUT", "data": b"ab", "cursor": 2}
            events = Event(record={"id": "a", "status": "STATUS_RUNNING"}), Event(output=output), Event(end=ended)
            call.answer(map(envelope, events), STREAM)
        else:
            call.answer(pb.GetResponse(record=ended).SerializeToString())

    def requests(self, method):
        kind = getattr(pb, f"{method}Request")
        return [kind.FromString(call.body) for call in self.calls if call.method == method]

    def confirmed(self):
        return [id for request in self.requests("Confirm") for id in request.ids]


def test_what_a_start_says_of_itself(backend):
    with backend(script := Script(), info=INFO) as vm:
        vm.shell("true", timeout=math.inf)
        vm.exec(["true"], id="chosen")
        vm.spawn(["true"], id="a", generated_id=True, detached=True, timeout=math.inf)
    flags = ("generated_id", "will_confirm", "shell_text", "no_timeout", "timeout_ms")
    starts = script.requests("Exec") + script.requests("Spawn")
    assert [[getattr(start, flag) for flag in flags] for start in starts] == [
        [True, True, True, True, 5000],
        [False, True, False, False, 0],
        [True, False, False, True, 0],
    ]


def test_a_backend_without_the_capability_is_promised_and_sent_no_confirmation(backend):
    with backend(script := Script()) as vm:
        vm.exec(["true"])
    assert (script.requests("Exec")[0].will_confirm, script.confirmed()) == (False, [])


def test_each_ending_is_confirmed_once_unprompted_or_at_close(backend):
    ids = [f"id{n}" for n in range(50)]
    with backend(script := Script(), info=INFO) as vm:
        vm.exec(["true"], id="first")
        until(script.confirmed)
        for id in ids:
            vm.exec(["true"], id=id)
    assert script.confirmed() == ["first", *ids]


def test_a_lost_confirmation_fails_no_call_and_is_sent_again(backend):
    with backend(script := Script(Confirm=lambda call: call.reset()), info=INFO) as vm:
        vm.exec(["true"], id="a")
        until(lambda: len(script.confirmed()) == 2)
        script.special.clear()
        until(lambda: vm.executions.get("a") and len(script.confirmed()) > 2)
    assert set(script.confirmed()) == {"a"}


@pytest.mark.parametrize(
    ("code", "started", "confirmed"),
    [("START_FAILED", "NO", ["a"]), ("QUOTA_EXCEEDED", "YES", ["a"]), ("QUOTA_EXCEEDED", "NO", [])],
)
def test_an_error_that_is_an_ending_is_confirmed_and_not_retried(backend, fails, code, started, confirmed):
    script = Script(Exec=lambda call: call.refuse("internal", code=f"ERROR_CODE_{code}", started=f"STARTED_{started}"))
    with backend(script, info=INFO, reconnect=60) as vm, fails(code):
        vm.exec(["true"], id="a")
    assert (len(script.requests("Exec")), script.confirmed()) == (1, confirmed)


@pytest.mark.parametrize(("cursor", "asks", "confirmed"), [(1, True, []), (2, False, []), (2, True, ["a"])])
def test_with_manual_acks_confirming_waits_for_the_last_ack_and_the_result(backend, cursor, asks, confirmed):
    with backend(script := Script(), info=INFO) as vm:
        child = vm.spawn(["true"], id="a", manual_ack=True)
        assert child.stdout.read() == b"ab"
        child.ack(cursor)
        if asks:
            child.result()
    assert script.confirmed() == confirmed


def test_dispose_acknowledges_and_confirms_what_a_dropped_handle_left(backend):
    with backend(script := Script(), info=INFO) as vm:
        vm.spawn(["true"], id="a", manual_ack=True).stdout.read()
        vm.dispose()
        assert ([ack.cursor for ack in script.requests("Ack")], script.confirmed()) == ([2], ["a"])


def test_a_late_repeat_of_a_start_that_the_backend_has_forgotten_is_not_sent(backend, fails, monkeypatch):
    def lose(call):
        monkeypatch.setattr("guestwire._starts.time", types.SimpleNamespace(time=lambda: math.inf))
        call.reset()

    script = Script(Exec=lose, Get=lambda call: call.refuse("not_found", code="ERROR_CODE_NOT_FOUND"))
    with backend(script, info=INFO, reconnect=60) as vm, fails("EXPIRED", "unknown", started="unknown"):
        vm.exec(["true"])
    assert len(script.requests("Exec")) == 1


def test_an_answer_that_lacks_output_is_an_error_unless_truncation_was_asked_for(backend, fails):
    record = {**EXITED, "output_bytes": 9, "truncated": True}
    answer = pb.ExecResponse(record=record, stdout=b"ab", stdout_cut={"offset": 0, "bytes": 7}).SerializeToString()
    with backend(lambda call: call.answer(answer)) as vm:
        assert vm.exec(["true"], on_overflow="truncate").truncated
        with fails("EXPIRED", "no longer kept", started="yes") as caught:
            vm.exec(["true"])
    assert caught.value.detail.result.stdout == b"ab"


def test_a_whole_answer_is_whole_whatever_its_record_lacks(backend):
    record = {**EXITED, "command": "echo", "args": ["lo"], "shortened": True, "truncated": True}
    with backend(lambda call: call.answer(pb.ExecResponse(record=record).SerializeToString())) as vm:
        result = vm.exec(["echo", "long"])
    assert (result.args, result.record.shortened, result.truncated) == (["echo", "long"], True, False)
