import asyncio
import contextlib
import functools
import io
import os
import select
import signal
import socket
import subprocess
import tempfile
import threading
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest
from agent_process import Agent
from sockets import relay, serving

import guestwire
from guestwire import aio
from guestwire._files.host_source import read_consistently

MIB = 1 << 20


@pytest.mark.parametrize("size", [0, 5, MIB, 2 * MIB, 7 * MIB + 3])
def test_every_kind_of_content(vm, tmp_path, size):
    data, path = os.urandom(size), tmp_path / "file"
    for content in data, io.BytesIO(data), (data[at : at + 70_000] for at in range(0, size, 70_000)):
        assert vm.files.write(path, content).size == size
        assert path.read_bytes() == vm.files.read(path) == data
        path.unlink()


def test_ranges_lines_and_limits(vm, tmp_path, fails):
    path = tmp_path / "file"
    vm.files.write(path, "one\ntwö\n")
    assert (vm.files.read(path, offset=1, length=2), vm.files.read_text(path)) == (b"ne", "one\ntwö\n")
    with vm.files.open(path) as file:
        assert next(iter(file)) == b"one\n"
    vm.files.write(tmp_path / "latin1", b"gr\xfc\xdf")
    with fails("INVALID_ARGUMENT", "not UTF-8 text at byte 2"):
        vm.files.read_text(tmp_path / "latin1")
    with fails("QUOTA_EXCEEDED", "max_bytes"):
        vm.files.read(path, max_bytes=3)
    with fails("NOT_FOUND", errno="ENOENT", path=f"{path}x"):
        vm.files.open(f"{path}x")
    with fails("ALREADY_EXISTS"):
        vm.files.write(path, "", exclusive=True)


def test_changing_a_tree(vm, tmp_path):
    files, then = vm.files, datetime(2001, 2, 3, 4, 5, 6, 7000, timezone.utc)
    files.make_directory(tmp_path / "a/b", create_parents=True)
    files.write(bytes(tmp_path) + b"/a/\xff", "x", mode=0o600)
    files.make_symlink(tmp_path / "a/link", "b")
    files.move(tmp_path / "a", tmp_path / "c")
    files.set_attributes(tmp_path / "c/b", mode=0o700, modified_at=then)
    folder, link, odd = files.list(tmp_path / "c")
    assert (folder.type, folder.mode, folder.modified_at, link.link_target) == ("directory", 0o700, then, "b")
    assert list(files.entries(tmp_path / "c", page_size=1)) == [
        folder,
        files.stat(tmp_path / "c/link", follow=False),
        odd,
    ]
    assert files.read(tmp_path / "c" / odd.name) == b"x"
    files.remove(tmp_path / "c", recursive=True)
    assert list(tmp_path.iterdir()) == []


def test_a_source_that_fails_leaves_the_old_content(vm, tmp_path):
    def source():
        yield bytes(3 * MIB)
        raise ZeroDivisionError

    (tmp_path / "file").write_text("old")
    with pytest.raises(ZeroDivisionError):
        vm.files.write(tmp_path / "file", source())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]
    assert vm.stats().agent.uploads == 0


def test_a_slow_source_keeps_its_upload():
    async def source():
        yield bytes(MIB)
        await asyncio.sleep(4)
        yield b"end"

    async def main(target):
        async with aio.connect(target) as vm:
            assert (await vm.files.write("file", source())).size == MIB + 3

    with Agent("--upload-idle-ms", "3000") as agent:
        asyncio.run(main(agent.target))


def test_a_source_may_read_from_the_guest(vm, tmp_path):
    with vm.spawn(["seq", "1", "500000"]) as child:
        vm.files.write(tmp_path / "file", child.stdout)
    assert (tmp_path / "file").read_bytes().endswith(b"\n499999\n500000\n")


@pytest.mark.usefixtures("each_wire")
def test_transfers_outlast_cuts_unless_the_file_changed(agent, tmp_path, fails):
    data, path = os.urandom(24 * MIB), tmp_path / "file"
    with (
        serving(functools.partial(relay, path=agent.socket, cut_after=7 * MIB)) as s,
        guestwire.connect(f"unix:{s}") as vm,
    ):
        vm.files.write(path, data)
        assert vm.files.read(path) == data
        with vm.files.open(path) as file, open(path, "ab", buffering=0) as log:
            log.write(b"more")
            assert file.read() == data + b"more"
        with vm.files.open(path) as file, fails("INTERRUPTED"):
            vm.files.write(path, "other")
            file.read()


def test_a_tree_goes_in_and_comes_out_the_same(vm, tmp_path, fails):
    make = """mkdir -p tree/a/empty guest; cd tree; seq 1 400000 > a/big; ln -s /nowhere link; mkfifo fifo
        for n in $(seq 40); do echo $n > "file $n"; done; : > "$(printf '\\377')"; chmod 751 a/big; chmod 750 a
        find . ! -type l -exec touch -d @1000000000 {} +"""
    subprocess.run(["sh", "-ec", make], cwd=tmp_path, check=True)
    with fails("INVALID_ARGUMENT", field="recursive"):
        vm.files.copy_in(tmp_path / "tree", tmp_path / "guest")
    went = vm.files.copy_in(tmp_path / "tree", tmp_path / "guest", recursive=True)
    came = vm.files.copy_out(tmp_path / "guest/tree", tmp_path / "back", recursive=True)
    assert (went.entries, went.bytes, went.skipped) == (46, came.bytes, [str(tmp_path / "tree/fifo")])
    listing = r"find . -type l -printf '%p %l\n' -o ! -type p -printf '%p %y %m %T@\n' | sort; cat a/big file*"
    before, after = (subprocess.check_output(listing, shell=True, cwd=tmp_path / name) for name in ("tree", "back"))
    assert before == after


def test_many_writes_at_once_wait_their_turn(tmp_path):
    data = os.urandom(2 * MIB + 1)

    async def main(target):
        async with aio.connect(target) as vm:
            await asyncio.gather(*(vm.files.write(tmp_path / str(index), data) for index in range(40)))

    with Agent("--memory-budget-bytes", str(16 * MIB), "--max-uploads", "8") as agent:
        asyncio.run(main(agent.target))
    assert [path.read_bytes() == data for path in tmp_path.iterdir()] == [True] * 40


@pytest.mark.parametrize("after_the_loss", ["the same agent", "another agent", "a long wait"])
def test_a_move_whose_answer_is_lost_is_never_made_twice(tmp_path, fails, after_the_loss):
    pending, taken = tmp_path / "pending", tmp_path / "taken"
    pending.write_text("first")
    lost = threading.Event()

    def lose_the_answer(connection):
        if lost.is_set():
            return relay(connection, (other if after_the_loss == "another agent" else agent).socket)
        with socket.socket(socket.AF_UNIX) as upstream:
            upstream.connect(agent.socket)
            while not taken.exists():
                for ready in select.select([connection, upstream], [], [], 0.05)[0]:
                    data = ready.recv(1 << 16)
                    if ready is connection or not taken.exists():
                        (upstream if ready is connection else connection).sendall(data)
        pending.write_text("second")
        time.sleep(1.5 if after_the_loss == "a long wait" else 0)
        lost.set()

    outcome = {"another agent": "INTERRUPTED", "a long wait": "EXPIRED"}.get(after_the_loss)
    with (
        Agent("--id-memory-ms", "1000" if outcome == "EXPIRED" else "600000") as agent,
        Agent() as other,
        serving(lose_the_answer) as path,
        guestwire.connect(f"unix:{path}") as vm,
    ):
        with fails(outcome, "unknown") if outcome else contextlib.nullcontext():
            vm.files.move(pending, taken)
        assert (taken.read_text(), pending.read_text()) == ("first", "second")
        vm.files.remove(pending)


@pytest.mark.parametrize("direction", ["copy_in", "copy_out"])
def test_a_copy_keeps_what_exists_and_holes(vm, tmp_path, direction):
    make = """mkdir -m 755 from; mkdir -m 700 to; echo new > from/private; echo the old one > to/private
        chmod 600 to/private; echo start > from/holed; truncate -s 32M from/holed"""
    subprocess.run(["sh", "-ec", make], cwd=tmp_path, check=True)
    to = tmp_path / "to"
    os.setxattr(to / "private", "user.note", b"kept")
    for _ in range(2):
        getattr(vm.files, direction)(f"{tmp_path}/from/.", to, recursive=True)
        assert [path.stat().st_mode & 0o777 for path in (to, to / "private")] == [0o700, 0o600]
        assert ((to / "private").read_text(), os.getxattr(to / "private", "user.note")) == ("new\n", b"kept")
        assert (to / "holed").read_bytes() == (tmp_path / "from/holed").read_bytes()
        assert (to / "holed").stat().st_blocks < 2048
        assert sorted(os.listdir(to)) == ["holed", "private"]


def test_a_copy_out_leaves_each_file_its_own_acl(vm, tmp_path):
    make = """mkdir from to; for n in plain linked running bare; do echo new > from/$n; echo old > to/$n; done
        cat /bin/sleep > to/running; ln to/linked other"""
    subprocess.run(["sh", "-ec", make], cwd=tmp_path, check=True)
    # An ACL in the kernel's binary form: the owner and user 61234 may do everything, and the group nothing.
    acl = bytes.fromhex("0200000001000700ffffffff0200070032ef000004000000ffffffff10000700ffffffff20000000ffffffff")
    to, names = tmp_path / "to", ("plain", "linked", "running")
    for name in names:
        os.setxattr(to / name, "system.posix_acl_access", acl)
    os.setxattr(to, "system.posix_acl_default", acl)
    with subprocess.Popen(["sleep", "600"], executable=to / "running") as running:
        try:
            vm.files.copy_out(f"{tmp_path}/from/.", to, recursive=True)
        finally:
            running.kill()
    assert [path.read_text() for path in to.iterdir()] == ["new\n"] * 4
    assert [os.getxattr(to / name, "system.posix_acl_access") for name in names] == [acl] * 3
    assert "system.posix_acl_access" not in os.listxattr(to / "bare")
    assert (tmp_path / "other").read_text() == "old\n"


def test_a_read_only_tree_is_copied_in_twice(vm, tmp_path):
    subprocess.run(["sh", "-ec", "mkdir tree; echo x > tree/object; chmod -R a-w tree"], cwd=tmp_path, check=True)
    with tempfile.TemporaryDirectory(prefix="guestwire-test-") as folder:
        os.chmod(folder, 0o777)
        for _ in range(2):
            vm.files.copy_in(tmp_path / "tree", folder, recursive=True, user="61234" if os.getuid() == 0 else None)
            assert [Path(folder, name).stat().st_mode & 0o222 for name in ("tree", "tree/object")] == [0, 0]


def test_a_source_that_changes_is_noticed(tmp_path, fails):
    path = tmp_path / "file"

    def read_during(change):
        path.write_bytes(b"x" * 4 * MIB)
        with open(path, "r+b", buffering=0) as writer, open(path, "rb", buffering=0) as file:
            pieces = read_consistently(file, str(path))
            first = next(pieces)
            change(writer)
            return first + b"".join(pieces)

    for change in (lambda file: file.truncate(6)), (lambda file: file.write(bytes(5 * MIB))):
        with fails("INTERRUPTED"):
            read_during(change)
    assert read_during(lambda file: os.pwrite(file.fileno(), b"more", 4 * MIB)) == b"x" * 4 * MIB


def test_a_pipe_is_copied_in(vm, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(["sh", "-c", "seq 300000 > pipe"], cwd=tmp_path):
        vm.files.copy_in(tmp_path / "pipe", tmp_path / "file")
    assert (tmp_path / "file").read_text().split() == [str(number + 1) for number in range(300000)]


def test_a_pipe_is_not_replaced_by_a_copy_out(vm, tmp_path, fails):
    os.mkfifo(tmp_path / "pipe")
    with fails("INVALID_ARGUMENT", field="host_path"):
        vm.files.copy_out("/etc/passwd", tmp_path / "pipe")


def test_an_upload_that_the_agent_loses_is_begun_again_if_it_can_be(tmp_path, fails, monkeypatch):
    data = os.urandom(8 * MIB)
    with Agent() as agent, guestwire.connect(agent.target) as vm, guestwire.connect(agent.target) as other:
        crashes_due = 0

        def crash_if_due():
            nonlocal crashes_due
            if crashes_due:
                crashes_due -= 1
                os.kill(other.stats().agent.pid, signal.SIGKILL)

        def crashing(pieces):
            for index, piece in enumerate(pieces):
                if index == 3:
                    crash_if_due()
                yield piece

        class CrashingFile(io.BytesIO):
            def read(self, size=-1):
                if self.tell() > 3 * MIB:
                    crash_if_due()
                return super().read(size)

        crashes_due = 1
        with fails("INTERRUPTED", "the file is as it was"):
            vm.files.write("file", crashing(data[at : at + MIB] for at in range(0, len(data), MIB)))
        assert os.listdir(agent.workspace) == []

        crashes_due, source = 1, CrashingFile(data)
        source.seek(5)
        vm.files.write("file", source, exclusive=True)
        assert (agent.workspace / "file").read_bytes() == data[5:]

        crashes_due = 1
        (tmp_path / "copy").write_bytes(data)
        monkeypatch.setattr(
            "guestwire._files.transfer.read_consistently", lambda *source: crashing(read_consistently(*source))
        )
        assert vm.files.copy_in(tmp_path / "copy", ".").bytes == len(data)
        assert (agent.workspace / "copy").read_bytes() == data
        assert other.stats().agent.restarts == 3


@pytest.mark.parametrize("direction", ["copy_in", "copy_out"])
def test_small_files_get_through_connections_that_are_shorter_than_a_batch(agent, tmp_path, direction):
    (tmp_path / "from").mkdir()
    contents = {str(number): os.urandom(40_000) for number in range(30)}
    for name, data in contents.items():
        (tmp_path / "from" / name).write_bytes(data)
    with (
        serving(functools.partial(relay, path=agent.socket, cut_after=300_000)) as path,
        guestwire.connect(f"unix:{path}") as vm,
    ):
        assert getattr(vm.files, direction)(tmp_path / "from", tmp_path / "to", recursive=True).bytes == 1_200_000
    assert {path.name: path.read_bytes() for path in (tmp_path / "to").iterdir()} == contents
