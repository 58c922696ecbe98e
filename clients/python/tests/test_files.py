import asyncio
import functools
import io
import os
import subprocess
from datetime import datetime, timezone

import pytest
from agent_process import Agent
from sockets import relay, serving

import guestwire
from guestwire import aio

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


def test_transfers_outlast_cuts_unless_the_file_changed(agent, tmp_path, fails):
    data, path = os.urandom(24 * MIB), tmp_path / "file"
    with (
        serving(functools.partial(relay, path=agent.socket, cut_after=7 * MIB)) as s,
        guestwire.connect(f"unix:{s}") as vm,
    ):
        vm.files.write(path, data)
        assert vm.files.read(path) == data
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
