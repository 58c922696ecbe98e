import os
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

from guestwire import Synced
from guestwire.v1 import files_pb2, sync_pb2


@pytest.fixture(params=["in", "out"])
def direction(request):
    return request.param


@pytest.fixture
def sh(tmp_path):
    return lambda line: subprocess.check_output(["sh", "-ec", line], cwd=tmp_path)


@pytest.fixture
def sync(vm, tmp_path, direction):
    return lambda source="from", to="to", **options: vm.files.sync(
        f"{tmp_path}/{source}", f"{tmp_path}/{to}", direction=direction, **options
    )


def test_only_what_changed_travels(sh, sync):
    def same():
        listing = r"find . -type f -printf '%p %m %T@ ' -exec cksum {} \; -o ! -type p -printf '%p %y %m %l\n' | sort"
        return sh(f"cd from; {listing}") == sh(f"cd to; {listing}")

    sh(r"""mkdir -p from/a/empty; cd from; seq 200000 > a/big; echo 1 > one; : > "$(printf '\377')"
        ln -s nowhere link; mkfifo fifo; chmod 750 a""")
    planned = sync(dry_run=True)
    assert sh("ls") == b"from\n"
    assert sync() == planned == Synced(["a/big", "link", "one", "\udcff"], ["a", "a/empty"], [], ["fifo"], 1288897)
    assert (same(), sync()) == (True, Synced([], [], [], ["fifo"], 0))
    sh("cd from; echo 2 > one; chmod +x a/big; rm link fifo; mkdir link; rmdir a/empty; : > a/empty")
    assert sync() == Synced(["a/empty", "one"], ["a/big", "link"], ["a/empty", "link"], [], 2)
    sh("touch from/one")
    assert (sync(), same()) == (Synced([], ["one"], [], [], 0), True)
    sh("echo 3 > to/one; touch -r from/one to/one")
    assert (sync().sent, sync(checksum=True).sent, same()) == ([], ["one"], True)


def test_what_is_ignored_is_neither_sent_nor_deleted(sh, sync, fails):
    sh(r"""git init -q --template= from; mkdir -p from/.git/info from/sub to/old/deep to/build to/own/.git; cd from
        printf '\357\273\277.env\r\nbuild/\r\n' > .gitignore; echo '*.tmp' > .git/info/exclude
        echo '!keep.tmp' > sub/.gitignore; touch .env a.log sub/keep.tmp sub/.env sub/a.tmp; cd ../to
        touch .env b.log gone old/gone old/deep/.env build/out""")
    result = sync(delete=True, exclude=["*.log", "/.git"])
    assert (result.sent, result.deleted) == ([".gitignore", "sub/.gitignore", "sub/keep.tmp"], ["gone", "old/gone"])
    assert sync("from/sub", "part").sent == [".gitignore", "keep.tmp"]
    assert sync("from/sub", "part", gitignore=False).sent == [".env", "a.tmp"]
    sh(": > from/old")
    with fails("INVALID_STATE", "old/deep/.env"):
        sync(delete=True)


def test_one_file(sh, sync, fails):
    sh("echo 1 > file; mkdir to")
    assert [sync("file", to).sent for to in ("to", "to/file", "new/", "a/b/c")] == [["file"], [], ["file"], ["file"]]
    assert sh("cat to/file new/file a/b/c") == b"1\n" * 3
    with fails("ALREADY_EXISTS"):
        sync("to", "file")
    with pytest.raises(FileNotFoundError):
        sync("missing")


def test_nothing_outside_the_host_s_tree_is_changed(vm, sh, tmp_path):
    sh("""mkdir -p from/dir to outside; echo new | tee from/dir/file from/shared; chmod 4755 from/dir/file from/shared
        ln -s ../outside to/dir; echo new > outside/shared; chmod 600 outside/shared; ln outside/shared to/shared""")
    vm.files.sync(tmp_path / "from", tmp_path / "to", direction="out")
    assert (
        sh("stat -c '%n %a' outside/* to/dir/file to/shared") == b"outside/shared 600\nto/dir/file 755\nto/shared 755\n"
    )


def test_a_read_only_tree_is_synced_again(vm, sh, tmp_path):
    with tempfile.TemporaryDirectory(prefix="guestwire-test-") as folder:
        os.chmod(folder, 0o777)
        for name in "first", "second":
            sh(f"mkdir -p from/d; chmod -R u+w from; rm -f from/d/*; echo {name} | tee from/d/{name} from/d/both")
            sh("chmod -R a-w from")
            vm.files.sync(tmp_path / "from", f"{folder}/to", delete=True, user="61234" if os.getuid() == 0 else None)
        assert sh(f"cd {folder}/to; stat -c '%n %a' . d d/*") == b". 555\nd 555\nd/both 444\nd/second 444\n"
        assert Path(folder, "to/d/both").read_text() == "second\n"


def test_keeping_in_sync(vm, sh, tmp_path, direction):
    sh("mkdir -p from/build; echo build > from/.gitignore")
    with vm.files.keep_in_sync(tmp_path / "from", tmp_path / "to", direction=direction, delete=True) as syncing:
        results = iter(syncing)
        assert next(results).sent == [".gitignore"]
        sh(": > from/build/out; mkdir new; : > new/file; mv new from")
        assert next(results).sent == ["new/file"]
        sh("rm from/.gitignore")
        assert next(results).sent == ["build/out"]
        sh("rm from/build/out")
        assert next(results).deleted == ["build/out"]
    assert list(results) == []


@pytest.mark.full
def test_a_folder_that_takes_several_scans(sync, tmp_path):
    (tmp_path / "from").mkdir()
    names = [f"{number:0200}" for number in range(25_000)]
    for name in names:
        (tmp_path / "from" / name).touch()
    assert (sync().sent, sync(delete=True)) == (names, Synced([], [], [], [], 0))


@pytest.mark.parametrize(
    ("names", "count"),
    [(b"..\0", 1), (b"a/b\0", 1), (b"\0", 1), (b"a\0a\0", 2), (b"b\0a\0", 2), (b"a\0", 2), (b"a", 1)],
)
def test_a_forged_scan_is_refused(backend, fails, tmp_path, names, count):
    def respond(call):
        if call.method == "Stat":
            return call.answer(files_pb2.StatResponse(file={"type": "FILE_TYPE_DIRECTORY"}).SerializeToString())
        scanned = {"names": names, "statuses": struct.pack("<QqIHH", 0, 0, 0, 0o100644, 0) * count}
        call.answer(sync_pb2.ScanResponse(directories=[scanned]).SerializeToString())

    with backend(respond, info={"capabilities": ["files.sync"]}) as vm, fails("PROTOCOL_ERROR"):
        vm.files.sync("top", tmp_path / "to", direction="out")
    assert list(tmp_path.iterdir()) == []
