"""The client's side of frames, against a backend that the test plays one frame at a time."""

import concurrent.futures
import contextlib
import queue
import subprocess
import sys
import threading

import pytest
from scripted_backend import (
    CREDIT,
    DATA,
    END,
    GREETING,
    OFFER,
    OPEN,
    PING,
    PONG,
    RESET,
    envelope,
    frame,
    read_frames,
    scripted,
)
from sockets import serving

import guestwire
from guestwire.v1 import files_pb2, frames_pb2, process_pb2, system_pb2

EXITED = {"id": "a", "status": "STATUS_EXITED", "exit": {"code": 0}}
ANSWER = envelope(process_pb2.ExecResponse(record=EXITED))


class Peer:
    """The backend's end of a connection whose client has connected."""

    def __init__(self, connection, pool):
        self.send, self.later = connection.sendall, pool.submit
        self.source = connection.makefile("rb")
        self.frames = read_frames(self.source)

    def expect(self, *kinds):
        """Reads frames of these kinds, skipping pings, and returns the call number and payload of the last."""
        frames = (each for each in self.frames if each[0] != PING or PING in kinds)
        got = [next(frames) for _ in kinds]
        assert [each[0] for each in got] == list(kinds)
        return got[-1][1:]

    def request(self):
        return self.expect(OPEN, DATA, END)[0]

    def answer(self, number, data=ANSWER):
        self.send(frame(DATA, number, data) + frame(END, number))

    def sends_nothing(self):
        """Asserts that the client has no frame to send. It sends a PING, and the next frame must be the PONG."""
        self.send(frame(PING))
        self.expect(PONG)


@contextlib.contextmanager
def played(max_calls=100, credit=1 << 20, **options):
    connections, done = queue.Queue(), threading.Event()

    def hand_over(connection):
        connections.put(connection)
        done.wait()

    with serving(hand_over) as path, concurrent.futures.ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        stack.callback(done.set)
        connecting = pool.submit(guestwire.connect, f"unix:{path}", wait=0, reconnect=0, **options)
        peer = Peer(connections.get(), pool)
        stack.enter_context(peer.source)
        assert peer.source.read(len(OFFER)) == OFFER
        for byte in frame(GREETING, 0, frames_pb2.Greeting(max_calls=max_calls, credit=credit)):
            peer.send(bytes([byte]))
        peer.answer(peer.request(), envelope(system_pb2.InfoResponse(instance_id="i")))
        yield stack.enter_context(contextlib.closing(connecting.result())), peer


def test_a_call_names_its_method_token_and_credit():
    with played(token="sesame") as (vm, peer):
        running = peer.later(vm.exec, ["true"])
        number, payload = peer.expect(OPEN)
        path = "/guestwire.v1.ProcessService/Exec"
        wanted = frames_pb2.Open(path=path, authorization="Bearer sesame", credit=4 << 20)
        assert frames_pb2.Open.FromString(payload) == wanted
        peer.expect(DATA, END)
        peer.answer(number)
        assert running.result().ok


def test_an_idle_client_answers_a_ping_and_ignores_what_it_does_not_know():
    with played() as (_, peer):
        late = b"".join(frame(kind, 1, b"late") for kind in (DATA, END, RESET, CREDIT, GREETING))
        peer.send(frame(99, 0, bytes(256 << 10)) * 3 + late + frame(PONG))
        peer.sends_nothing()


def test_an_answer_may_be_cut_anywhere_and_mixed_with_another():
    with played() as (vm, peer):
        calls = [(peer.later(vm.exec, ["true"]), peer.request()) for _ in range(2)]
        frames = [frame(DATA, number, bytes([byte])) for byte in ANSWER for _, number in calls]
        for byte in b"".join(frames + [frame(DATA, number) + frame(END, number) for _, number in calls]):
            peer.send(bytes([byte]))
        assert [running.result().ok for running, _ in calls] == [True, True]


def test_a_request_stays_within_its_credit_and_holds_up_no_other():
    with played(credit=1000) as (vm, peer):
        large = peer.later(vm.exec, ["cat"], stdin=bytes(600_000))
        number, request = peer.expect(OPEN, DATA)
        assert len(request) == 1000
        small = peer.later(vm.exec, ["true"])
        peer.answer(peer.request())
        assert small.result().ok

        peer.send(frame(CREDIT, number, (1).to_bytes(4, "big")))
        request += peer.expect(DATA)[1]
        assert len(request) == 1001
        peer.sends_nothing()
        peer.send(frame(CREDIT, number, (1 << 20).to_bytes(4, "big")))
        rest = [peer.expect(DATA)[1] for _ in range(3)]
        peer.expect(END)
        assert max(map(len, rest)) == 256 << 10
        assert process_pb2.ExecRequest.FromString(b"".join([request, *rest])[5:]).stdin == bytes(600_000)
        peer.answer(number)
        assert large.result().ok


def test_an_error_may_come_before_the_request_is_whole(fails):
    with played(credit=1000) as (vm, peer):
        running = peer.later(vm.exec, ["cat"], stdin=bytes(2000))
        number, _ = peer.expect(OPEN, DATA)
        detail = {"code": "ERROR_CODE_QUOTA_EXCEEDED", "started": "STARTED_NO"}
        peer.send(frame(END, number, frames_pb2.End(status=8, message="too large", detail=detail)))
        with fails("QUOTA_EXCEEDED", "too large", started="no"):
            running.result()
        peer.sends_nothing()


def test_credit_is_given_back_only_as_the_answer_is_read():
    piece = envelope(files_pb2.ReadResponse(data=bytes(128 << 10), version="1"))
    with played() as (vm, peer):
        opening = peer.later(vm.files.open, "a")
        number = peer.request()
        peer.send(frame(DATA, number, piece) * 4)
        file = opening.result()
        peer.sends_nothing()
        peer.send(frame(DATA, number, piece) * 27)
        peer.sends_nothing()
        for _ in range(8):
            file.read(128 << 10)
        assert int.from_bytes(peer.expect(CREDIT)[1], "big") == 31 * len(piece)
        file.close()
        assert peer.expect(RESET) == (number, b"")


def test_calls_beyond_max_calls_wait_their_turn():
    with played(max_calls=1) as (vm, peer):
        calls = [peer.later(vm.exec, ["true"]) for _ in range(5)]
        for _ in calls:
            number = peer.request()
            peer.sends_nothing()
            peer.answer(number)
        assert all(running.result().ok for running in calls)


def test_a_call_that_never_had_room_is_known_not_to_have_started(fails):
    with played(max_calls=1) as (vm, peer):
        sent = peer.later(vm.exec, ["true"])
        peer.request()
        held = peer.later(vm.exec, ["true"])
        peer.sends_nothing()
        vm.close()
        with fails("ABORTED", started="unknown"):
            sent.result()
        with fails("ABORTED", started="no"):
            held.result()


def test_silence_is_probed_by_one_ping_at_a_time(fails):
    with played(silence=2) as (vm, peer):
        running = peer.later(vm.exec, ["true"])
        peer.request()
        peer.expect(PING)
        peer.send(frame(PONG))
        assert [kind for kind, *_ in peer.frames] == [PING]
        with fails("UNAVAILABLE", "silent", started="unknown"):
            running.result()


@pytest.mark.parametrize(
    ("frames", "code", "words"),
    [
        ([(RESET, b"")], "UNAVAILABLE", "reset"),
        ([(DATA, ANSWER), (RESET, b"")], "UNAVAILABLE", "reset"),
        ([(END, b"")], "PROTOCOL_ERROR", "one message"),
        ([(DATA, ANSWER * 2)], "PROTOCOL_ERROR", "one message"),
        ([(DATA, ANSWER[:3]), (END, b"")], "PROTOCOL_ERROR", "middle of a message"),
        ([(DATA, ANSWER[:-1]), (END, b"")], "PROTOCOL_ERROR", "middle of a message"),
        ([(DATA, b"\1" + ANSWER[1:])], "PROTOCOL_ERROR", "begin with 0"),
        ([(DATA, b"\0\xff\xff\xff\xff")], "PROTOCOL_ERROR", "larger than"),
        ([(DATA, bytes((256 << 10) + 1))], "PROTOCOL_ERROR", "262145 bytes"),
        ([(CREDIT, b"abc")], "PROTOCOL_ERROR", "must have 4"),
        ([(DATA, ANSWER), (END, b"\xff")], "PROTOCOL_ERROR", "End cannot be read"),
        ([(DATA, ANSWER), (END, frames_pb2.End(message="with no status"))], "INTERNAL", "with no status"),
        ([(DATA, ANSWER[:-1]), (END, frames_pb2.End(status=14, message="going"))], "UNAVAILABLE", "going"),
        ([(END, frames_pb2.End(status=99))], "INTERNAL", "unknown"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_answer_that_is_no_success(fails, frames, code, words):
    def respond(call):
        call.send(b"".join(frame(kind, call.number, payload) for kind, payload in frames))

    with scripted("frames", respond) as vm, fails(code, words, started="unknown"):
        vm.exec(["true"])


@pytest.mark.parametrize(
    ("status", "code"),
    [(3, "INVALID_ARGUMENT"), (5, "NOT_FOUND"), (8, "QUOTA_EXCEEDED"), (12, "UNSUPPORTED"), (16, "UNAUTHENTICATED")],
)
def test_an_error_with_no_detail_goes_by_its_number(fails, status, code):
    with scripted("frames", lambda call: call.end(frames_pb2.End(status=status))) as vm, fails(code):
        vm.stats()


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (frame(GREETING, 0, b"\xff"), "not an agent"),
        (b"\xff\xff\xff\1\0\0\0\0\0", "not an agent"),
        (frame(PING), "not an agent"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "not an agent"),
        (frame(GREETING, 0, b"abc")[:-1], "did not answer"),
        (frame(GREETING, 0, frames_pb2.Greeting(max_calls=0)), "no room"),
    ],
)
def test_a_wrong_answer_to_the_offer(fails, answer, words):
    def handle(connection):
        connection.sendall(answer)
        while connection.recv(100):
            pass

    silence = 45 if words == "not an agent" else 0.5
    with serving(handle) as path, fails("UNAVAILABLE", words):
        guestwire.connect(f"unix:{path}", wait=0, silence=silence)


def test_h2_is_not_loaded_for_an_agent_that_has_frames(agent):
    program = f"import guestwire, sys; guestwire.connect({agent.target!r}).exec(['true']); print('h2' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
