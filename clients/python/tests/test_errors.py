import errno
import pickle

import pytest

import guestwire
from guestwire.v1 import system_pb2


@pytest.mark.parametrize(
    ("call", "kind", "code", "number", "name"),
    [
        (lambda vm, at: vm.files.read(at / "no"), FileNotFoundError, "NOT_FOUND", errno.ENOENT, "no"),
        (lambda vm, at: vm.exec([at / "no"]), FileNotFoundError, "START_FAILED", errno.ENOENT, "no"),
        (lambda vm, at: vm.exec([at / "file"]), PermissionError, "START_FAILED", errno.EACCES, "file"),
        (lambda vm, at: vm.files.make_directory(at / "dir"), FileExistsError, "ALREADY_EXISTS", errno.EEXIST, "dir"),
        (lambda vm, at: vm.files.read(at / "dir"), IsADirectoryError, "IO_FAILED", errno.EISDIR, "dir"),
        (lambda vm, at: vm.files.list(at / "file"), NotADirectoryError, "IO_FAILED", errno.ENOTDIR, "file"),
        (lambda vm, at: vm.files.remove(at), OSError, "IO_FAILED", errno.ENOTEMPTY, ""),
        (lambda vm, at: vm.files.copy_in(at / "no", "."), FileNotFoundError, "NOT_FOUND", errno.ENOENT, "no"),
        (lambda vm, at: vm.wait_for_port(str(at / "no"), 0), TimeoutError, "TIMED_OUT", None, None),
        (lambda vm, at: guestwire.connect(f"unix:{at}/no", wait=0), ConnectionError, "UNAVAILABLE", None, None),
    ],
)
def test_an_error_is_also_pythons_own(vm, tmp_path, call, kind, code, number, name):
    (tmp_path / "file").touch()
    (tmp_path / "dir").mkdir()
    with pytest.raises(kind) as caught:
        call(vm, tmp_path)
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert isinstance(error, guestwire.VMError)
        assert isinstance(error, kind)
        assert (error.code, error.errno) == (code, number)
        assert error.filename == (None if name is None else str(tmp_path / name))
        assert (str(error), error.args) == (f"{code}: {error.message}", (error.message,))


def test_an_unknown_execution_is_no_missing_file(vm, fails):
    with fails("NOT_FOUND") as caught:
        vm.executions.get("none")
    assert not isinstance(caught.value, OSError)


def test_messages_name_the_keyword_and_the_line(vm, fails):
    with fails("INVALID_ARGUMENT", field="kill_grace_ms") as caught:
        vm.exec(["true"], kill_grace=1e6)
    assert caught.value.message.startswith("kill_grace has 1000000000 ms, and max_kill_grace_ms is")
    with fails("INVALID_ARGUMENT", "timeout is 0"):
        vm.exec(["true"], timeout=0)
    with fails("TIMED_OUT", "'sleep 600' was stopped"):
        vm.shell("sleep 600", timeout=0.1)
    with pytest.raises(guestwire.CommandError, match=r"^'exit 3' exited with code 3"):
        vm.shell("exit 3").check()
    with pytest.raises(guestwire.CommandError, match=r"^the script exited with code 4"):
        vm.script("exit 4").check()


def test_a_backend_that_lacks_a_method_is_said_to_lack_its_capability(backend, fails):
    with backend(lambda call: call.refuse("unimplemented")) as vm:
        with fails("UNSUPPORTED", capability="files.find"):
            vm.files.realpath(".")
        with fails("UNSUPPORTED", capability="files.edit"):
            vm.files.write("file", "", append=True)
        with fails("UNSUPPORTED", capability="names"):
            vm.exec(["true"], name="web")


def test_only_what_the_schema_allows_is_repeated(backend, fails):
    calls = []

    def respond(call):
        calls.append(call.method)
        if calls.count(call.method) == 1:
            call.reset()
        else:
            call.answer(system_pb2.StatsResponse().SerializeToString())

    with backend(respond, info={"capabilities": ["resume"]}, reconnect=60) as vm:
        vm.stats()
        with fails("UNAVAILABLE"):
            vm.shutdown()
    assert calls == ["Stats", "Stats", "Shutdown"]
