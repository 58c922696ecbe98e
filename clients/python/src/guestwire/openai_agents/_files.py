"""The methods of a session that read and write files."""

import abc
import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from agents.sandbox.errors import WorkspaceArchiveReadError, WorkspaceArchiveWriteError, WorkspaceReadNotFoundError
from agents.sandbox.session.base_sandbox_session import BaseSandboxSession
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.types import User

from .. import aio
from .._errors import VMError
from .._files.upload import Content

_PIECE_BYTES = 1 << 20


def name_of(user: str | User | None) -> str | None:
    return user.name if isinstance(user, User) else user


class SessionFiles(BaseSandboxSession):
    @property
    @abc.abstractmethod
    def _vm(self) -> aio.VM: ...

    async def _validate_path_access(self, path: Path | str, *, for_write: bool = False) -> Path:
        """Validates a path in the guest, so that a link cannot lead it out of the workspace and its grants."""
        return await self._validate_remote_path_access(path, for_write=for_write)

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        allowed = await self._validate_path_access(path)
        with _reading(path):
            return io.BytesIO(await self._vm.files.read(allowed.as_posix(), user=name_of(user)))

    async def _read_bounded(self, path: Path, *, max_bytes: int) -> bytes:
        allowed = await self._validate_path_access(path)
        with _reading(path):
            return await self._vm.files.read(allowed.as_posix(), length=max_bytes, max_bytes=max_bytes)

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        with _writing(path):
            await self._write(path, data, user)

    async def _write_new_file(
        self, path: Path, data: io.IOBase, *, user: str | User | None = None, owner_only: bool = False
    ) -> None:
        # The SDK's patch tool tells the model about a FileExistsError.
        with _writing(path, passing=FileExistsError):
            await self._write(path, data, user, exclusive=True, mode=0o600 if owner_only else None)

    async def _write_with_execute_bits(
        self, path: Path, data: io.IOBase, *, execute_bits: int, checksum: str, user: str | User | None = None
    ) -> None:
        with _writing(path):
            try:
                mode = (await self._vm.files.stat(self.normalize_path(path).as_posix(), user=name_of(user))).mode
            except FileNotFoundError:
                mode = 0o644
            await self._write(path, data, user, mode=mode | execute_bits)

    async def _write(
        self, path: Path, data: io.IOBase, user: str | User | None, *, exclusive: bool = False, mode: int | None = None
    ) -> None:
        allowed = (await self._validate_path_access(path, for_write=True)).as_posix()
        content = _content(path, data)
        await self._vm.files.write(
            allowed, content, create_parents=True, exclusive=exclusive, mode=mode, user=name_of(user)
        )


def _content(path: Path, data: io.IOBase) -> Content:
    # These types are passed as they are, because the client can rewind them if an upload is lost.
    if isinstance(data, io.BytesIO | io.BufferedReader):
        return data
    stream = cast(IO[bytes], coerce_write_payload(path=path, data=data).stream)
    return iter(lambda: stream.read(_PIECE_BYTES), b"")


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except VMError as error:
        kind = WorkspaceReadNotFoundError if isinstance(error, FileNotFoundError) else WorkspaceArchiveReadError
        raise kind(path=path, context={"reason": str(error)}, cause=error) from error


@contextlib.contextmanager
def _writing(path: Path, passing: type[OSError] | tuple[()] = ()) -> Iterator[None]:
    try:
        yield
    except VMError as error:
        if isinstance(error, passing):
            raise
        raise WorkspaceArchiveWriteError(path=path, message=str(error), cause=error) from error
