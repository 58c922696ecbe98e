import dataclasses
import math
import posixpath
from collections.abc import Mapping, Sequence
from typing import cast

from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    SupportsCommands,
    SupportsCopy,
    SupportsFilesystem,
    SupportsMove,
    SupportsRealpath,
    SupportsRunInDirectory,
    WorkspaceBackend,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
)
from pydantic_ai.workspaces.protocol import validate_timeout

from .. import aio
from .._errors import VMError
from .._guest_source import shell_exit_code
from . import _files
from ._guests import Attachment, Guests


@dataclasses.dataclass(frozen=True)
class Settings:
    user: str | None
    env: Mapping[str, str] = dataclasses.field(repr=False)
    max_output_bytes: int


class GuestwireWorkspaceBackend(
    WorkspaceBackend,
    SupportsCommands,
    SupportsRunInDirectory,
    SupportsFilesystem,
    SupportsRealpath,
    SupportsMove,
    SupportsCopy,
):
    """A workspace in a guest, from `GuestwireWorkspace.backend`. Pydantic AI's protocols say what each method does."""

    def __init__(self, guests: Guests, settings: Settings, ref: WorkspaceRef | None) -> None:
        self._attachment = Attachment(guests, ref)
        self._call = self._attachment.call
        self._settings = settings
        self._user = settings.user
        self._working_dir: str | None = None

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._attachment.ref

    async def working_dir(self) -> str:
        return await self._call(self._find_working_dir)

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        argv = _to_argv(command, shell, timeout)
        return await self._call(lambda vm: self._run(vm, argv, shell, self._working_dir, env, timeout))

    async def run_in_directory(
        self,
        command: WorkspaceCommand,
        *,
        cwd: str,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        argv = _to_argv(command, shell, timeout)
        return await self._call(lambda vm: self._run(vm, argv, shell, cwd, env, timeout))

    async def read_bytes(self, path: str) -> bytes:
        return await self._call(lambda vm: vm.files.read(path, user=self._user))

    async def write_bytes(self, path: str, data: bytes) -> None:
        await self._call(lambda vm: vm.files.write(path, data, create_parents=True, user=self._user))

    async def stat(self, path: str) -> FileEntry:
        return _files.to_entry(path, await self._call(lambda vm: vm.files.stat(path, user=self._user)))

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        return await self._call(lambda vm: _files.list_following_links(vm, path, self._user))

    async def make_dir(self, path: str) -> None:
        await self._call(lambda vm: vm.files.make_directory(path, create_parents=True, user=self._user))

    async def remove(self, path: str) -> None:
        working_dir = await self.working_dir()
        await self._call(lambda vm: _files.remove_unless_it_holds(vm, path, working_dir, self._user))

    async def exists(self, path: str) -> bool:
        return await self._call(lambda vm: vm.files.exists(path, user=self._user))

    async def realpath(self, path: str) -> str:
        return await self._call(lambda vm: _files.resolve_what_exists(vm, path, self._user))

    async def move(self, src: str, dst: str) -> None:
        await self.make_dir(posixpath.dirname(dst))
        await self._call(lambda vm: vm.files.move(src, dst, user=self._user))

    async def copy(self, src: str, dst: str) -> None:
        await self.make_dir(posixpath.dirname(dst))
        await self._call(lambda vm: _files.copy_into_place(vm, src, dst, self._user))

    async def _find_working_dir(self, vm: aio.VM) -> str:
        self._working_dir = self._working_dir or await vm.files.realpath(".", user=self._user)
        return self._working_dir

    async def _run(
        self,
        vm: aio.VM,
        argv: Sequence[str],
        shell: bool,
        cwd: str | None,
        env: Mapping[str, str] | None,
        timeout: float | None,
    ) -> CommandResult:
        wanted = self._settings.max_output_bytes
        limit = min(wanted, vm.info.limits["max_exec_output_bytes"] or wanted)
        try:
            result = await vm.exec(
                argv,
                shell_text=shell,
                cwd=cwd,
                env={**self._settings.env, **(env or {})},
                user=self._user,
                timeout=timeout or math.inf,
                max_output_bytes=limit,
            )
        except VMError as error:
            if (code := shell_exit_code(error)) is not None:
                return CommandResult(exit_code=code, stdout="", stderr=f"{error.message}\n")
            if not (stopped := error.detail.result):
                raise
            output = {"stdout": stopped.stdout_text, "stderr": stopped.stderr_text}
            if stopped.record.cause == "timeout":
                message = f"the command timed out after {timeout} seconds, and was stopped"
                raise WorkspaceTimeoutError(message, **output) from error
            if error.detail.max_output_bytes is not None:
                message = f"the command printed more than {limit} bytes, and was stopped: send its output to a file"
                raise WorkspaceOutputLimitError(message, limit=limit, **output) from error
            raise
        code = cast(int, shell_exit_code(result))
        return CommandResult(exit_code=code, stdout=result.stdout_text, stderr=result.stderr_text)


def _to_argv(command: WorkspaceCommand, shell: bool, timeout: float | None) -> Sequence[str]:
    validate_timeout(timeout)
    if isinstance(command, str) != shell:
        raise TypeError("give a string with shell=True, or a sequence of arguments with shell=False")
    return ["/bin/sh", "-c", command] if isinstance(command, str) else command
