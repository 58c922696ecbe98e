import asyncio
import math
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from pathlib import Path
from typing import get_args

import pytest
from agent_process import Agent
from connectrpc.code import Code
from connectrpc.errors import ConnectError

import guestwire
from guestwire import aio
from guestwire.v1 import errors_pb2, execution_pb2, process_pb2
from guestwire.v1.process_connect import ProcessServiceClient


def test_result_is_like_a_completed_process(vm):
    result = vm.shell(r"cat; printf '\377' >&2; exit 3", login=False, stdin="é")
    assert (result.stdout, result.stdout_text, result.stderr_text) == ("é".encode(), "é", "\ufffd")
    assert (result.returncode, result.ok, result.args[:2]) == (3, False, ["/bin/sh", "-c"])
    assert abs((datetime.now(timezone.utc) - result.record.created_at).total_seconds()) < 300
    with pytest.raises(subprocess.CalledProcessError, match="exited with code 3") as caught:
        result.check()
    assert pickle.loads(pickle.dumps(caught.value)).result == result
    assert vm.exec(["true"]).check().exit == guestwire.Exit(code=0)


def test_a_signal_is_no_code(vm):
    result = vm.script("kill -$1 $$", ["KILL"])
    assert (result.exit, result.returncode) == (guestwire.Exit(signal=9, signal_name="SIGKILL"), -9)


def test_names_may_be_paths_or_not_utf8(vm, tmp_path):
    result = vm.exec([Path("/usr/bin/printf"), "%s,", b"\xff", os.fsdecode(b"\xfe"), "é"], cwd=tmp_path)
    assert result.stdout == b"\xff,\xfe,\xc3\xa9,"


def test_limits_and_never_abandoning(vm):
    result = vm.shell("ulimit -Sn; ulimit -Hn", limits={"rlimits": {"nofile": (50, 60)}}, abandon_after=math.inf)
    assert result.stdout == b"50\n60\n"


def test_a_stop_is_an_error_that_can_be_pickled(vm, fails):
    with fails("QUOTA_EXCEEDED", "max_output_bytes", max_output_bytes=4, started="yes") as caught:
        vm.exec(["yes"], max_output_bytes=4)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.code, copy.detail.result.stdout) == ("QUOTA_EXCEEDED", b"y\ny\n")
    with pytest.raises(guestwire.CommandError, match="cancelled"):
        copy.detail.result.check()


@pytest.mark.parametrize(
    ("argv", "options", "field"),
    [
        ("ls -l", {}, "argv"),
        (["ls", 1], {}, "argv[1]"),
        (["ls", "\ud800"], {}, "argv[1]"),
        (["ls"], {"env": {"A": 1}}, "env"),
        (["ls"], {"timeout": -1}, "timeout"),
        (["ls"], {"timeout": 1e10}, "timeout"),
        (["ls"], {"env": {"A": os.fsdecode(b"\xff")}}, "env"),
        (["ls"], {"env": {"A": b"\xff"}}, "env"),
        (["ls"], {"env": {os.fsdecode(b"\xff"): "a"}}, "env"),
        (["ls"], {"labels": {"a": os.fsdecode(b"\xff")}}, "labels"),
        (["ls"], {"user": os.fsdecode(b"\xff")}, "user"),
        (["ls"], {"merge_stderr": "false"}, "merge_stderr"),
        (["ls"], {"limits": 5}, "limits"),
        (["ls"], {"timeout": math.nan}, "timeout"),
        (["ls"], {"user": 0}, "user"),
        (["ls"], {"id": ""}, "id"),
        (["ls"], {"stdin": 5}, "stdin"),
        (["ls"], {"max_output_bytes": -1}, "max_output_bytes"),
        (["ls"], {"on_overflow": "drop"}, "on_overflow"),
    ],
)
def test_a_wrong_argument_is_named(vm, fails, argv, options, field):
    with fails("INVALID_ARGUMENT", field=field):
        vm.exec(argv, **options)


@pytest.mark.parametrize(
    ("call", "nearest"),
    [
        (lambda vm: vm.exec(["true"], timeout_ms=5), "timeout"),
        (lambda vm: vm.exec(["true"], uid=1000), "user"),
        (lambda vm: vm.exec(["true"], limits={"memory": 5}), "memory_bytes"),
        (lambda vm: vm.shell("true", logn=False), "login"),
        (lambda vm: vm.script("true", arg=["a"]), "args"),
        (lambda vm: vm.spawn(["true"], input="a"), "stdin"),
        (lambda vm: vm.terminal(["true"], columns=5), "cols"),
        (lambda vm: vm.attach("a", readonly=True), "read_only"),
        (lambda vm: vm.executions.cancel("a", grace=1), "kill_grace"),
        (lambda vm: guestwire.connect(vm.target, reconnect_ms=1), "reconnect"),
    ],
)
def test_an_unknown_keyword_is_refused_and_the_nearest_named(vm, call, nearest):
    with pytest.raises(TypeError, match=f"did you mean '{nearest}'"):
        call(vm)


def test_text_that_is_not_utf8_arrives_as_its_bytes_or_is_refused(vm, fails):
    odd = os.fsdecode(b"\xff")
    assert vm.shell(f"printf {odd}; cat", stdin=odd, login=False).stdout == b"\xff\xff"
    assert vm.script(f"printf {odd}").stdout == b"\xff"
    for field, call in [
        ("script_args", lambda: vm.script("true", [odd])),
        ("owner_key", lambda: vm.spawn(["true"], owner_key=odd)),
        ("env", lambda: vm.set_defaults(env={"A": odd})),
        ("labels", lambda: vm.executions.list(labels={"a": odd})),
    ]:
        with fails("INVALID_ARGUMENT", field=field):
            call()


def test_an_infinite_timeout_is_no_deadline(vm):
    assert vm.exec(["true"], timeout=math.inf).ok
    assert vm.spawn(["true"], timeout=math.inf).result().ok


@pytest.mark.usefixtures("each_wire")
def test_threads_share_a_client_past_the_limit_on_calls():
    with Agent("--max-streams", "4") as agent, guestwire.connect(agent.target) as vm, ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda n: vm.exec(["echo", str(n)]).stdout, range(64))
        assert list(answers) == [b"%d\n" % n for n in range(64)]


def test_a_forked_process_must_connect_again(agent):
    program = """
import guestwire, os, sys
vm = guestwire.connect(sys.argv[1])
if os.fork() == 0:
    try: vm.exec(["true"])
    except guestwire.VMError as error: print(error.code, guestwire.connect(sys.argv[1]).exec(["true"]).ok, flush=True)
    os._exit(0)
os.wait()
print(vm.exec(["true"]).ok)
"""
    assert subprocess.check_output([sys.executable, "-c", program, agent.target]) == b"INVALID_STATE True\nTrue\n"


def test_defaults_a_restore_and_a_restart(fails):
    with Agent() as agent, guestwire.connect(agent.target) as vm:
        assert vm.set_defaults(env={"A": "1", "B": "2"}, expires=3600).expires_at
        before = vm.info.instance_id
        assert vm.restored(token="fresh", env={"A": None}, expires=math.inf).instance_id != before
        assert (vm.shell("echo $A$B").stdout, vm.info.defaults.expires_at) == (b"2\n", None)
        with fails("UNAUTHENTICATED"):
            guestwire.connect(agent.target)
        with fails("DISABLED"):
            vm.shutdown()


def test_closing_ends_later_calls(vm, fails):
    vm.close()
    with fails("ABORTED", "closed", started="no"):
        vm.exec(["true"])


@pytest.mark.parametrize(
    ("names", "enum"),
    [
        (guestwire.ErrorCode, errors_pb2.ErrorCode),
        (guestwire.Status, execution_pb2.Status),
        (guestwire.StopCause, execution_pb2.StopCause),
    ],
)
def test_names_are_the_schemas(names, enum):
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    assert [prefix + name.upper() for name in get_args(names) if name != "unknown"] == enum.keys()[1:]


def test_both_apis_have_the_same_names(vm):
    def public(thing):
        return {name for name in dir(thing) if not name.startswith("_")}

    with vm.spawn(["true"]) as child, vm.terminal(["true"]) as terminal:
        for thing in (
            vm,
            vm.files,
            vm.executions,
            child,
            child.stdin,
            child.stdout,
            terminal,
            vm.session(),
            vm.files.watch(),
        ):
            assert public(thing) == public(thing._inner)


@pytest.mark.usefixtures("each_wire")
def test_the_generated_stubs_work_by_themselves(agent):
    async def main():
        async with aio.connect(agent.target) as vm:
            process = aio.stub(vm, ProcessServiceClient)
            assert (await process.exec(process_pb2.ExecRequest(command="echo"))).stdout == b"\n"
            events = process.stream(process_pb2.StreamRequest(start={"command": "echo"}))
            assert [event.WhichOneof("kind") async for event in events] == ["record", "output", "exit", "end"]
            with pytest.raises(ConnectError) as caught:
                await process.get(process_pb2.GetRequest(id="none"))
            (detail,) = caught.value.details
            assert (caught.value.code, detail.type_name) == (Code.NOT_FOUND, "guestwire.v1.ErrorDetail")

            async def requests():
                yield process_pb2.AttachRequest(
                    open={"start": {"command": "cat", "open_stdin": True, "owner_key": "k"}}
                )
                yield process_pb2.AttachRequest(input={"data": b"hi", "eof": True})

            assert b"".join([event.output.data async for event in process.attach(requests())]) == b"hi"

    asyncio.run(main())


def test_a_stub_keeps_its_deadline_and_tells_of_a_lost_call(backend):
    async def main(target):
        async with aio.connect(target) as vm:
            process, codes = aio.stub(vm, ProcessServiceClient), []
            for call in (
                process.exec(process_pb2.ExecRequest(), timeout_ms=50),
                anext(process.stream(process_pb2.StreamRequest(), timeout_ms=50)),
                process.get(process_pb2.GetRequest()),
            ):
                with pytest.raises(ConnectError) as caught:
                    await call
                codes.append(caught.value.code)
            assert codes == [Code.DEADLINE_EXCEEDED, Code.DEADLINE_EXCEEDED, Code.UNAVAILABLE]

    with backend(lambda call: call.method == "Get" and call.reset()) as blocking:
        asyncio.run(main(blocking.target))


def test_a_path_that_was_asked_for_outlasts_the_login_profile(vm, tmp_path):
    (tmp_path / ".profile").write_text("PATH=/usr/bin:/bin\n")
    (tmp_path / "tool").write_text("#!/bin/sh\necho found\n")
    (tmp_path / "tool").chmod(0o755)
    env = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:/usr/bin:/bin"}
    assert vm.shell("tool", env=env).stdout == vm.script("tool", login=True, env=env).stdout == b"found\n"


def test_as_much_text_as_the_agent_allows(vm):
    assert vm.shell(f": {'a' * 200_000}; echo ran").stdout == b"ran\n"
    argv = ["true", *["a" * 100_000] * 11]
    assert vm.exec(argv).check().args == argv
