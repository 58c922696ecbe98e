"""Whatever a backend answers, a call ends with a value or a VMError."""

import contextlib
import json
import os
import struct

import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scripted_backend import DATA, END, STREAM, envelope, frame, scripted

import guestwire
from guestwire._transport.target import parse_target
from guestwire.v1 import execution_pb2, files_pb2, frames_pb2, process_pb2, system_pb2

fuzzed = settings(
    max_examples=int(os.environ.get("FUZZ_RUNS", "15")),
    derandomize="FUZZ_RUNS" not in os.environ,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

SMALL = st.integers(0, 3)
SCALARS = {
    Field.TYPE_STRING: st.sampled_from(["a", "a", "", "..", "\0é"]),
    Field.TYPE_BYTES: st.sampled_from([b"", b"a", b"\0\xff"]),
    Field.TYPE_BOOL: st.booleans(),
    Field.TYPE_DOUBLE: st.floats(),
    Field.TYPE_ENUM: st.integers(0, 9),
    Field.TYPE_INT32: SMALL | st.sampled_from([-1, 256, 2**31 - 1]),
    Field.TYPE_UINT32: SMALL | st.sampled_from([256, 2**32 - 1]),
    Field.TYPE_INT64: SMALL | st.sampled_from([-1, 2**40, 2**63 - 1]),
    Field.TYPE_UINT64: SMALL | st.sampled_from([2**53, 2**64 - 1]),
}
NEEDED = {"record", "status", "exit", "file"}


def fields_of(descriptor):
    """A Hypothesis strategy for a message's keyword arguments. It includes extreme numbers and unknown enum values."""

    def value(field):
        if field.message_type and field.message_type.GetOptions().map_entry:
            return st.just({})
        one = fields_of(field.message_type) if field.message_type else SCALARS[field.type]
        return st.lists(one, max_size=2) if field.is_repeated else one

    needed = {each.name: value(each) for each in descriptor.fields if each.name in NEEDED and not each.containing_oneof}
    return st.fixed_dictionaries(
        needed, optional={each.name: value(each) for each in descriptor.fields if each.name not in needed}
    )


def messages(kind):
    return fields_of(kind.DESCRIPTOR).map(lambda fields: kind(**fields))


def http_unary(kind):
    return messages(kind).map(lambda message: {"body": message.SerializeToString()})


def http_stream(kind, first=b""):
    def answer(some, end):
        last = json.dumps(end).encode()
        return {"body": first + b"".join(map(envelope, some)) + struct.pack(">BI", 2, len(last)) + last}

    ends = st.just({}) | JSON | ERRORS.map(lambda error: {"error": error})
    return st.builds(answer, st.lists(messages(kind), max_size=3), ends).map(lambda it: {**it, "content_type": STREAM})


KEYS = st.sampled_from(["code", "message", "details", "type", "value", "metadata", "debug"])
JSON = st.recursive(
    st.sampled_from([None, 7, "", "unavailable", "guestwire.v1.ErrorDetail", "CAE", "/w"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
ERRORS = st.dictionaries(KEYS, JSON, max_size=3)
REFUSALS = st.builds(
    lambda error, status: {"body": json.dumps(error).encode(), "status": status, "content_type": "application/json"},
    ERRORS,
    st.sampled_from([302, 400, 503]),
)
BEGUN = envelope(execution_pb2.Event(record={"id": "a", "status": "STATUS_RUNNING"}))

# Each entry has the message type of the call's answer, the bytes that its stream must begin with (None for a unary
# call), and a function that makes the call.
USES = {
    "exec": (process_pb2.ExecResponse, None, lambda vm: vm.exec(["x"], id="a")),
    "spawn": (execution_pb2.Event, BEGUN, lambda vm: vm.spawn(["x"], id="a").stdout.read()),
    "list": (process_pb2.ListResponse, None, lambda vm: vm.executions.list()),
    "output": (process_pb2.ReadOutputResponse, None, lambda vm: vm.executions.read_output("a")),
    "stats": (system_pb2.StatsResponse, None, lambda vm: vm.stats()),
    "defaults": (system_pb2.SetDefaultsResponse, None, lambda vm: vm.set_defaults(user="a")),
    "directory": (files_pb2.ListDirectoryResponse, None, lambda vm: vm.files.list("a")),
    "read": (files_pb2.ReadResponse, b"", lambda vm: vm.files.read("a")),
}


@pytest.mark.parametrize("name", USES)
@fuzzed
@given(data=st.data())
def test_any_reply_over_http(name, data):
    kind, first, use = USES[name]
    answers = http_unary(kind) if first is None else http_stream(kind, first)
    left = [data.draw(answers | answers | REFUSALS)] * 2
    if (flaw := data.draw(st.none() | st.tuples(st.integers(0), st.integers(0, 255)))) and left[0]["body"]:
        body = bytearray(left[0]["body"])
        body[flaw[0] % len(body)] = flaw[1]
        left[-1] = {**left[0], "body": bytes(body)}

    def respond(call):
        call.answer(**(left.pop() if left else {"body": b"", "status": 403}))

    with scripted("http2", respond) as vm, contextlib.suppress(guestwire.VMError):
        use(vm)
    assert len(left) < 2


@pytest.mark.parametrize("name", USES)
@fuzzed
@given(data=st.data())
def test_any_reply_in_frames(name, data):
    kind, first, use = USES[name]
    some = data.draw(st.lists(messages(kind), min_size=int(first is None), max_size=1 if first is None else 3))
    body = bytearray((first or b"") + b"".join(map(envelope, some)))
    if (flaw := data.draw(st.none() | st.tuples(st.integers(0), st.integers(0, 255)))) and body:
        body[flaw[0] % len(body)] = flaw[1]
    ending = data.draw(st.just(b"") | messages(frames_pb2.End) | st.binary(max_size=4))
    stray = data.draw(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3), st.binary(max_size=5)), max_size=1))
    calls = []

    def respond(call):
        calls.append(call)
        if len(calls) > 2:
            return call.refuse("permission_denied")
        frames = [*stray, (DATA, call.number, bytes(body)), (END, call.number, ending)]
        call.send(b"".join(frame(*each) for each in frames))

    with scripted("frames", respond) as vm, contextlib.suppress(guestwire.VMError):
        use(vm)
    assert calls


@settings(fuzzed, max_examples=20 * fuzzed.max_examples)
@given(
    st.sampled_from(["vsock:", "hvsock:", "unix:", "http://", "https://", "command:", "local:", ""]),
    st.lists(st.sampled_from([":", "/", "[", "]", "::1", "0", "3", "9" * 11, "٣", "%", "."]) | st.text(max_size=2)),
)
def test_any_text_is_a_target_or_is_refused(scheme, parts):
    try:
        outcome = parse_target(scheme + "".join(parts)).kind
    except guestwire.VMError as error:
        outcome = error.code
    assert outcome in (scheme.partition(":")[0], "INVALID_ARGUMENT")
