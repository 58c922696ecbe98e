import os
import signal

import pytest
from agent_process import is_running, until, written

import guestwire


def test_lines_then_the_rest(vm):
    with vm.spawn(["sh", "-c", "seq 1 100000; printf end"]) as child:
        for line in child.stdout:
            if line == b"3\n":
                break
        assert (child.stdout.read(1), child.stdout.readline(), child.stdout.readline(1)) == (b"4", b"\n", b"5")
        assert list(child.stdout) == [b"\n", *(b"%d\n" % n for n in range(6, 100001)), b"end"]
        assert child.result().ok


def test_a_line_with_no_end_comes_in_pieces(vm):
    with vm.spawn(["head", "-c", str(17 << 20), "/dev/zero"]) as child:
        assert [len(line) for line in child.stdout] == [16 << 20, 1 << 20]


@pytest.mark.usefixtures("each_wire")
def test_communicate_does_not_deadlock(vm):
    data = os.urandom(12 << 20)
    with vm.spawn(["sh", "-c", "head -c 9000000 /dev/zero >&2; cat"]) as child:
        assert child.communicate(data) == (data, bytes(9_000_000))


def test_a_closed_stream_blocks_nothing(vm):
    with vm.spawn(["sh", "-c", "head -c 20000000 /dev/zero; cat >&2"], stdin=b"done") as child:
        child.stdout.close()
        assert (child.stderr.read(), child.stdout.read()) == (b"done", b"")


def test_a_wait_may_time_out(vm):
    with vm.spawn(["sleep", "600"]) as child:
        with pytest.raises(TimeoutError):
            child.wait(0.01)
        assert child.send_signal(signal.SIGUSR2)
        assert child.wait(300).signal_name == "SIGUSR2"


def test_input_that_cannot_be_written(vm, fails):
    with vm.spawn(["cat"], stdin=False) as child, fails("INVALID_STATE", "stdin=True"):
        child.stdin.write("x")
    with vm.spawn(["true"]) as child:
        child.stdout.read()
        with fails("IO_FAILED", errno="EPIPE"):
            child.stdin.write("x")
        child.stdin.close()


def test_leaving_the_block_stops_the_tree(vm, tmp_path):
    with vm.spawn(["sh", "-c", "sleep 600 & echo $! > pid; wait"], cwd=tmp_path) as child:
        pid = written(tmp_path / "pid")
    assert (child.record.status, is_running(pid)) == ("cancelled", False)


def test_leaving_the_block_of_an_attach_only_detaches(vm):
    started = vm.spawn(["sleep", "600"], detached=True)
    with vm.attach(started.id) as child:
        assert child.record.attached
    record = vm.executions.get(started.id)
    assert (record.status, record.attached) == ("running", False)
    assert started.cancel().status == "cancelled"


def test_a_gap_is_never_hidden(vm, fails):
    child = vm.spawn(["seq", "1", "100000"], detached=True, retain_bytes=1000)
    total = child.result().output_bytes
    with fails("EXPIRED") as caught:
        child.stdout.read()
    assert caught.value.detail.missing_bytes + len(child.stdout.read()) == total
    gaps = []
    observer = vm.attach(child.id, read_only=True, on_gap=gaps.append)
    assert (observer.stdout.read()[-7:], observer.stderr.read(), len(gaps)) == (b"100000\n", b"", 1)
    page = vm.executions.read_output(child.id)
    assert (page.events[0], page.cursor, page.done) == (gaps[0], total, True)


def test_an_observer_that_stops_reading_still_learns_the_exit(vm):
    child = vm.spawn(["sh", "-c", "echo a; read x; head -c 30000000 /dev/zero"], detached=True, retain_bytes=40 << 20)
    assert child.stdout.readline() == b"a\n"
    child.stdin.write("\n")
    assert child.wait() == guestwire.Exit(0)
    assert child.stdout.read() == bytes(30_000_000)


def test_all_output_is_acknowledged(vm):
    child = vm.spawn(["seq", "1", "1000"])
    size = sum(len(event.data) for event in child.events())
    assert until(lambda: vm.executions.get(child.id).acknowledged == size)


def test_a_terminal(vm, fails):
    with vm.terminal(["sh", "-c", "read x; stty size; read x"], cols=100, rows=30) as terminal:
        terminal.resize(120, 40)
        terminal.write("\n")
        assert b"40 120\r\n" in iter(terminal.output)
        watcher = vm.attach_terminal(terminal.id, read_only=True)
        with fails("INVALID_STATE", "read-only"):
            watcher.write("x")
        terminal.write("\n")
        assert b"".join(watcher) == b"\r\n40 120\r\n\r\n"


def test_dispose_frees_unread_streams_with_manual_acks(agent, vm):
    labels = {"unread": "manual"}
    with guestwire.connect(agent.target) as own:
        for argv in [["yes"], ["head", "-c", "100000", "/dev/zero"]] * 3:
            own.spawn(argv, manual_ack=True, labels=labels).stdout.read(1)
    records = vm.executions.list(labels=labels)
    assert [(record.active, record.output_bytes - record.acknowledged) for record in records] == [(False, 0)] * 6


@pytest.mark.parametrize("detached", [True, False])
def test_input_given_whole_outlasts_a_detach_and_a_close(agent, vm, tmp_path, detached):
    argv = ["sh", "-c", "until [ -e go ]; do sleep 0.02; done; wc -c > count"]
    with guestwire.connect(agent.target) as own:
        own.spawn(argv, stdin=bytes(20 << 20), detached=detached, cwd=tmp_path).detach()
        (tmp_path / "go").touch()
    assert written(tmp_path / "count") == str(20 << 20)


def test_close_says_that_a_detached_program_never_read_its_input(agent, vm, fails, monkeypatch):
    monkeypatch.setattr("guestwire._teardown._INPUT_STALL_SECONDS", 0.2)
    own = guestwire.connect(agent.target)
    child = own.spawn(["sleep", "600"], stdin=bytes(20 << 20), detached=True)
    with fails("TIMED_OUT", "lacks its last", execution_id=child.id):
        own.close()
    vm.executions.cancel(child.id)


def test_communicate_refuses_input_that_has_no_way_in(vm, fails):
    with vm.spawn(["sleep", "600"], stdin=False) as child, fails("INVALID_STATE", "was not opened"):
        child.communicate("lost")
