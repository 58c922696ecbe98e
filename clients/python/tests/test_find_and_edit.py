import os
import subprocess

import pytest

from guestwire.v1 import files_pb2


@pytest.fixture
def tree(tmp_path):
    make = "mkdir -p dist/deep out; echo a > dist/a.whl; touch dist/b.whl dist/.c.whl dist/deep/a.whl; ln -s no link"
    subprocess.run(["sh", "-ec", make], cwd=tmp_path, check=True)
    return tmp_path


def test_find_glob_exists_and_realpath(vm, tree):
    def found(**options):
        return [each.path for each in vm.files.find(tree, **options)]

    assert found(glob="a.*", page_size=1) == ["dist/a.whl", "dist/deep/a.whl"]
    assert found(glob=["a.*", "b.*"], exclude="deep") == ["dist/a.whl", "dist/b.whl"]
    assert found(depth=1, type="directory") == ["dist", "out"]
    assert vm.files.glob(tree / "*/*.whl") == [f"{tree}/dist/a.whl", f"{tree}/dist/b.whl"]
    assert [vm.files.exists(tree / name) for name in ("dist", "link", "dist/a.whl/x")] == [True, False, False]
    assert vm.files.exists(tree / "link", follow=False)
    assert vm.files.realpath(f"{tree}/dist/../out") == str(tree / "out")


def test_copying_out_by_glob(vm, tree, fails):
    assert vm.files.copy_out(tree / "dist/*.whl", tree / "out", glob=True).entries == 2
    assert (sorted(os.listdir(tree / "out")), (tree / "out/a.whl").read_text()) == (["a.whl", "b.whl"], "a\n")
    with pytest.raises(FileNotFoundError):
        vm.files.copy_out(tree / "dist/*.zip", tree / "out", glob=True)
    for pattern, to, field in (
        ("**/a.whl", "out", "guest_path"),
        ("*.whl", "no", "host_path"),
        ("*", "out", "recursive"),
    ):
        with fails("INVALID_ARGUMENT", field=field):
            vm.files.copy_out(tree / "dist" / pattern, tree / to, glob=True)


def test_the_guest_cannot_choose_a_name_that_the_glob_would_not_give(backend, tmp_path, fails):
    page = files_pb2.FindResponse(entries=[{"path": "dist/.bashrc", "file": {"type": "FILE_TYPE_FILE"}}])
    with backend(lambda call: call.answer(page.SerializeToString())) as vm, fails("PROTOCOL_ERROR", ".bashrc"):
        vm.files.copy_out("dist/*", tmp_path, glob=True)


def test_edits_keep_every_other_byte(vm, tmp_path, fails):
    path = tmp_path / "file"
    first = vm.files.write(path, b"\xef\xbb\xbfa a\r\n\xff")
    with fails("INVALID_STATE", field="old"):
        vm.files.edit(path, "a", "b")
    edited = vm.files.edit(path, "a", "é", all=True, if_version=first.version)
    assert (edited.replaced, edited.version) == (2, vm.files.stat(path).version)
    with fails("INVALID_STATE", field="if_version"):
        vm.files.write(path, "lost", if_version=first.version)
    vm.files.write(path, "end", append=True)
    with fails("INVALID_ARGUMENT", "at byte 10"):
        vm.files.read_text(path, offset=3)
    assert vm.files.read_text(path, errors="replace") == "\ufeffé é\r\n\ufffdend"
    vm.files.write(path, vm.files.read_text(path, errors="surrogateescape"))
    assert path.read_bytes() == "\ufeffé é\r\n".encode() + b"\xffend"
