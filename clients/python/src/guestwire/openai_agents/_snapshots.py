"""A workspace as the tar archive that the SDK's snapshots hold. Archives pass through temporary files on the host."""

import asyncio
import contextlib
import copy
import io
import shlex
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from agents.sandbox.errors import WorkspaceArchiveReadError, WorkspaceArchiveWriteError
from agents.sandbox.util.tar_utils import UnsafeTarMemberError, prepare_tar_for_hydration, validate_tarfile

from .. import aio
from .._errors import VMError, failure
from .._system_path import SYSTEM_PATH
from .._tasks import both

_TAR_ENV = {**SYSTEM_PATH, "LC_ALL": "C"}
_PIECE_BYTES = 1 << 20
_MAX_COMPLAINT_BYTES = 64 << 10
# GNU tar prints these for files that a background process is using. The archive is still valid.
_HARMLESS = ("file changed as we read it", "File removed before we read it", "socket ignored")
_FAILURES = (OSError, VMError, tarfile.TarError, UnsafeTarMemberError)


@contextlib.contextmanager
def saving(root: Path) -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        raise WorkspaceArchiveReadError(path=root, context={"reason": str(error)}, cause=error) from error


@contextlib.contextmanager
def restoring(root: Path) -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        raise WorkspaceArchiveWriteError(path=root, message=f"cannot restore {root}: {error}", cause=error) from error


async def save(vm: aio.VM, root: Path, quoted_excludes: list[str], user: str | None, max_bytes: int) -> io.IOBase:
    argv = ["tar", *shlex.split(" ".join(quoted_excludes)), "-cf", "-", "."]
    with tempfile.TemporaryFile() as received:
        async with vm.spawn(argv, stdin=False, cwd=root.as_posix(), user=user, env=_TAR_ENV) as tar:

            async def receive() -> None:
                async for data in tar.stdout.chunks():
                    _check_size(received.tell() + len(data), max_bytes)
                    received.write(data)

            await _check_exit(tar, (await both(receive(), _complaints(tar)))[1])
        return await asyncio.to_thread(_with_only_restorable_kinds, received, max_bytes)


async def checked(data: io.IOBase) -> IO[bytes]:
    """Validates an archive by the SDK's rules, and returns it as a plain tar file with no setuid or setgid files."""
    return await asyncio.to_thread(_checked, cast(IO[bytes], data))


async def extract(vm: aio.VM, root: Path, archive: IO[bytes], user: str | None) -> None:
    async with vm.spawn(["tar", "-xpf", "-"], cwd=root.as_posix(), user=user, env=_TAR_ENV) as tar:
        await tar.stdout.close()

        async def send() -> None:
            # tar may stop reading before the archive's padding, or at an error, which it then reports itself.
            with contextlib.suppress(BrokenPipeError):
                while data := archive.read(_PIECE_BYTES):
                    await tar.stdin.write(data)
                await tar.stdin.close()

        await _check_exit(tar, (await both(send(), _complaints(tar)))[1])


async def _complaints(tar: aio.Child) -> str:
    kept = b""
    async for line in tar.stderr:
        if len(kept) < _MAX_COMPLAINT_BYTES and not line.decode(errors="replace").rstrip().endswith(_HARMLESS):
            kept += line[:_MAX_COMPLAINT_BYTES]
    return kept.decode(errors="replace").strip()


async def _check_exit(tar: aio.Child, complaints: str) -> None:
    record = await tar.result()
    only_saw_changes = record.status == "exited" and record.exit and record.exit.code == 1 and not complaints
    if not record.ok and not only_saw_changes:
        raise failure("IO_FAILED", f"tar {record.exit or record.status}: {complaints!r}")


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        problem = f"the workspace's snapshot has over {max_bytes} bytes: raise max_snapshot_bytes"
        raise failure("QUOTA_EXCEEDED", problem, field="max_snapshot_bytes", limit_value=max_bytes)


def _with_only_restorable_kinds(received: IO[bytes], max_bytes: int) -> io.IOBase:
    """Rewrites an archive to hold only the files, folders and symbolic links that the SDK can restore.

    A hard link becomes a regular file, and other kinds are left out.
    """
    received.seek(0)
    with _kept_unless_it_fails() as result, tarfile.open(fileobj=received, mode="r:") as source:
        with tarfile.open(fileobj=result, mode="w") as target:
            files: dict[str, tarfile.TarInfo] = {}
            for member in source:
                if member.isdir() or member.issym():
                    target.addfile(member)
                    continue
                if member.isreg():
                    files[member.name] = member
                if original := files.get(member.linkname if member.islnk() else member.name):
                    _check_size(result.tell() + original.size, max_bytes)
                    entry = copy.copy(original)
                    entry.name, entry.type, entry.pax_headers = member.name, tarfile.REGTYPE, {}
                    target.addfile(entry, source.extractfile(original))
        result.seek(0)
        return cast(io.IOBase, result)


def _checked(data: IO[bytes]) -> IO[bytes]:
    with tempfile.TemporaryFile() as received:
        shutil.copyfileobj(data, received)
        received.seek(0)
        with tarfile.open(fileobj=received, mode="r:") as archive:
            # A link may point anywhere, as those of a virtual environment do, since nothing is extracted through it.
            validate_tarfile(archive, allow_external_symlink_targets=True)
        received.seek(0)
        with prepare_tar_for_hydration(cast(io.IOBase, received)) as prepared, _kept_unless_it_fails() as result:
            shutil.copyfileobj(cast(IO[bytes], prepared), result)
            result.seek(0)
            return result


@contextlib.contextmanager
def _kept_unless_it_fails() -> Iterator[IO[bytes]]:
    with contextlib.ExitStack() as stack:
        yield stack.enter_context(tempfile.TemporaryFile())
        stack.pop_all()
