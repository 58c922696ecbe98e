"""A guest as the backend of a Deep Agents agent. See docs/deepagents.md."""

from __future__ import annotations

import functools
import math
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from . import aio
from ._errors import VMError, failure
from ._extras import needs_extra
from ._guest_source import GuestOptions, GuestSource, shell_exit_code
from ._keywords import check_keywords
from ._options import ExecOptions
from ._records import Result
from ._shared_guest import SharedGuest

with needs_extra("deepagents"):
    from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
    from deepagents.backends.sandbox import BaseSandbox

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["GuestwireSandbox"]

T = TypeVar("T")

# The file tools parse what `execute` returns, and a page of a file is up to 3 MiB once it is escaped as JSON.
_MAX_OUTPUT_BYTES = 10 << 20
# The exit code of timeout(1), which Deep Agents' own shell backend also gives.
_TIMED_OUT = 124
_ERROR_BY_ERRNO = {
    "ENOENT": "file_not_found",
    "EACCES": "permission_denied",
    "EPERM": "permission_denied",
    "EROFS": "permission_denied",
    "EISDIR": "is_directory",
    "ELOOP": "invalid_path",
    "ENAMETOOLONG": "invalid_path",
    "ENOTDIR": "invalid_path",
}


class GuestwireSandbox(BaseSandbox):
    """A Deep Agents sandbox in one guest, which is launched or connected to at the first use.

    Any thread and any event loop may use it. `timeout` is the default deadline for commands, in seconds, and 0 means no
    limit. `env` is added to the guest's default environment.
    """

    def __init__(
        self,
        *,
        timeout: float = 600,
        user: str | None = None,
        env: Mapping[str, str] | None = None,
        **guest: Unpack[GuestOptions],
    ) -> None:
        check_keywords(guest, GuestOptions, "timeout", "user", "env")
        self._id = f"guestwire-{uuid.uuid4().hex}"
        self._timeout = _deadline(timeout)
        self._user = user
        self._start: ExecOptions = {"user": user, "env": dict(env or {})}
        self._open = functools.partial(_open_with_python, GuestSource(**guest), self._start)
        self._guest = SharedGuest()

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Runs a line in /bin/sh. At the timeout or at Ctrl-C, its whole process tree is stopped."""
        return self._guest.run(self._open, lambda vm: self._execute(vm, command, timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """The async form of `execute`. Cancelling it stops the command."""
        return await self._guest.arun(self._open, lambda vm: self._execute(vm, command, timeout))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return self._guest.run(self._open, lambda vm: self._upload(vm, files))

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return await self._guest.arun(self._open, lambda vm: self._upload(vm, files))

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return self._guest.run(self._open, lambda vm: self._download(vm, paths))

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return await self._guest.arun(self._open, lambda vm: self._download(vm, paths))

    def close(self) -> None:
        """Stops the guest if this sandbox launched it.

        In a target's guest, it stops only what its commands left running.
        """
        self._guest.close()

    async def aclose(self) -> None:
        await self._guest.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _execute(self, vm: aio.VM, command: str, timeout: float | None) -> ExecuteResponse:
        seconds = self._timeout if timeout is None else _deadline(timeout)
        options: ExecOptions = {
            **self._start,
            "timeout": seconds,
            "merge_stderr": True,
            "max_output_bytes": min(_MAX_OUTPUT_BYTES, vm.info.limits["max_exec_output_bytes"] or _MAX_OUTPUT_BYTES),
            "on_overflow": "truncate",
        }
        try:
            # A login profile that prints would corrupt what the file tools parse.
            result = await vm.shell(command, login=False, **options)
        except VMError as error:
            # Deep Agents shows a ValueError to the model, and lets any other exception end the run.
            if error.code == "INVALID_ARGUMENT":
                raise ValueError(error.message) from error
            if not (stopped := error.detail.result) or stopped.record.cause != "timeout":
                raise
            notice = f"\nThe command timed out after {seconds:g} seconds, and was stopped."
            return ExecuteResponse((_output(stopped) + notice).lstrip("\n"), _TIMED_OUT, stopped.truncated)
        return ExecuteResponse(_output(result), shell_exit_code(result), result.truncated)

    async def _upload(self, vm: aio.VM, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        paths = [path for path, _ in files]
        outcomes = await _for_each(paths, lambda at: vm.files.write(*files[at], create_parents=True, user=self._user))
        return [FileUploadResponse(path, error) for path, _, error in outcomes]

    async def _download(self, vm: aio.VM, paths: list[str]) -> list[FileDownloadResponse]:
        outcomes = await _for_each(paths, lambda at: vm.files.read(paths[at], user=self._user))
        return [FileDownloadResponse(path, content, error) for path, content, error in outcomes]


async def _open_with_python(source: GuestSource, start: ExecOptions) -> aio.VM:
    """Opens a guest, and checks that it has Python. Without it, some file tools silently report an empty folder."""
    vm = await source.open()
    try:
        if not (await vm.shell("command -v python3", login=False, **start)).ok:
            raise failure("UNSUPPORTED", "Deep Agents' file tools need python3 in the guest: use an image that has it")
    except BaseException:
        await vm.dispose()
        raise
    return vm


def _deadline(timeout: float) -> float:
    if not timeout >= 0:
        raise ValueError(f"timeout is {timeout}: give a number of seconds, or 0 for no limit")
    return timeout or math.inf


def _output(result: Result) -> str:
    data = result.stdout
    if cut := result.stdout_cut:
        data = b"%b\n[%d bytes of output are left out]\n%b" % (
            data[: cut.offset],
            cut.missing_bytes,
            data[cut.offset :],
        )
    return data.decode(errors="replace")


async def _for_each(
    paths: Sequence[str], transfer: Callable[[int], Awaitable[T]]
) -> list[tuple[str, T | None, str | None]]:
    """Calls `transfer` with the index of each path, and returns each path with its value and its error."""
    outcomes: list[tuple[str, T | None, str | None]] = []
    # Once the guest is unreachable, fail the remaining paths at once instead of waiting for it each time.
    gone = None
    for at, path in enumerate(paths):
        if gone or not path.startswith("/"):
            outcomes.append((path, None, gone or "invalid_path"))
            continue
        try:
            outcomes.append((path, await transfer(at), None))
        except VMError as error:
            unknown = "invalid_path" if error.detail.field == "path" else str(error)
            outcomes.append((path, None, _ERROR_BY_ERRNO.get(error.detail.errno or "", unknown)))
            gone = unknown if error.code == "UNAVAILABLE" else None
    return outcomes
