"""A sandbox provider for Inspect. Inspect loads it through an entry point, so `sandbox="guestwire"` needs no import."""

import contextlib
import logging
import os
import posixpath
import shlex
import uuid
from collections.abc import Iterator, Mapping
from typing import Any, Literal, overload

from . import aio
from ._convert import error_of_no_exit
from ._errors import VMError, failure, invalid
from ._extras import needs_extra
from ._guest_source import GuestSource, shell_exit_code
from ._records import Result
from ._remove_tree import remove_tree
from ._tasks import await_shielded, background
from ._transport.target import parse_target

with needs_extra("inspect"):
    from inspect_ai.util import (
        ExecResult,
        OutputLimitExceededError,
        SandboxConnection,
        SandboxEnvironment,
        SandboxEnvironmentConfigType,
        SandboxEnvironmentLimits,
        SandboxTimeoutError,
        SandboxUnavailableError,
        SandboxUserUnsupportedError,
        sandboxenv,
    )
    from pydantic import BaseModel, Field

__all__ = ["GuestwireConfig", "GuestwireSandbox"]

# The host memory to allow for each guest. A default guest has 512 MiB, and the rest is for its hypervisor and for the
# host's own needs.
_HOST_BYTES_FOR_A_GUEST = 1 << 30
_CANNOT_RUN = 126

log = logging.getLogger("guestwire")


class GuestwireConfig(BaseModel, frozen=True, extra="forbid"):
    """Says where guests come from. Give at most one of `target`, `launcher` and `image`.

    With none of them, each sample gets a guest from `guestwire vm start`.
    """

    target: str | None = None
    launcher: str | tuple[str, ...] | None = None
    image: str | None = None
    token: str | None = Field(default=None, exclude=True, repr=False)
    """Default: GUESTWIRE_TOKEN. It is left out of the evaluation's log."""


@sandboxenv(name="guestwire")
class GuestwireSandbox(SandboxEnvironment):
    """One sample's guest. To use the rest of the client's API, take `sandbox().as_type(GuestwireSandbox).vm`."""

    def __init__(self, vm: aio.VM, shared: GuestSource | None = None) -> None:
        """If the guest is `shared` with other samples, this sample works in its own folder instead of the workspace."""
        super().__init__()
        self.vm = vm
        self._shared = shared
        workspace = vm.info.defaults.workspace
        self._folder = posixpath.join(workspace, f"sample-{uuid.uuid4().hex}") if shared else workspace

    @classmethod
    def default_concurrency(cls) -> int:
        """Two guests for each CPU, since a sample mostly waits for its model, but no more than memory allows."""
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        if not hasattr(os, "sysconf"):
            return 2 * cpus
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return max(1, min(2 * cpus, memory // _HOST_BYTES_FOR_A_GUEST))

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> GuestwireConfig:
        return GuestwireConfig(**config)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        """Checks the configuration, so that a wrong one fails the task once instead of failing each sample."""
        _source_of(config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        source = _source_of(config)
        vm = await source.open()
        if source.fresh:
            return {"default": cls(vm)}
        sandbox = cls(vm, shared=source)
        try:
            await vm.files.make_directory(sandbox._folder, create_parents=True)
        except BaseException:
            await sandbox._release()
            raise
        return {"default": sandbox}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls)._release()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """Runs a command. `timeout_retry` has no effect, since a command runs once, and nor has `concurrency`."""
        with _inspect_errors(*cmd):
            try:
                # Use `spawn`, because unlike `exec` it has no limit on the input, however little memory the guest has.
                child = await self.vm.spawn(
                    cmd,
                    stdin=input or False,
                    cwd=self._path(cwd or "."),
                    env=env,
                    user=user,
                    timeout=timeout,
                    after_exit="leave",
                )
            except VMError as error:
                code = _code_of_failed_start(error)
                if code is None:
                    raise
                return ExecResult(success=False, returncode=code, stdout="", stderr=f"{error.message}\n")
            result = await _collect(child)
            if result.record.status == "timed_out":
                output = _both_streams(result.stdout, result.stderr)
                raise SandboxTimeoutError(f"{cmd[0]!r} was stopped at its deadline", output, reason="command")
            code = shell_exit_code(result)
            if result.record.status != "exited" or code is None:
                raise error_of_no_exit(result.record)
        return ExecResult(success=result.ok, returncode=code, stdout=result.stdout_text, stderr=result.stderr_text)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        with _inspect_errors(file):
            await self.vm.files.write(self._path(file), contents, create_parents=True, user=user)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...
    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...
    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        with _inspect_errors(file):
            content = await self.vm.files.read(self._path(file), length=limit + 1, max_bytes=limit + 1, user=user)
        if len(content) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else content

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        command = ["guestwire", "shell", f"--target={self.vm.target}", f"--cwd={self._path('.')}"]
        return SandboxConnection(
            type="guestwire", command=shlex.join([*command, f"--user={user}"] if user else command)
        )

    def _path(self, path: str) -> str:
        return self._folder if path == "." else posixpath.join(self._folder, path)

    async def _release(self) -> None:
        """Cleans up. A failure is only logged, since Inspect would otherwise fail a sample whose work is done."""

        async def release() -> None:
            try:
                # Stop the commands first, or one that is still writing would fill the folder again.
                await self.vm.dispose()
                if self._shared:
                    await _remove_folder(self._shared, self._folder)
            except VMError as error:
                log.warning("something of the sample may be left at %s: %r", self.vm.target, error)

        await await_shielded(background(release()))


async def _remove_folder(source: GuestSource, folder: str) -> None:
    async with await source.open() as vm:
        try:
            await remove_tree(vm, folder)
        except PermissionError as refusal:
            # Retry as root, because the sample may have run commands as other users.
            try:
                await remove_tree(vm, folder, user="root")
            except VMError:
                raise refusal from None


def _source_of(config: SandboxEnvironmentConfigType | None) -> GuestSource:
    config = _config_of_text(config) if isinstance(config, str) else config or GuestwireConfig()
    if not isinstance(config, GuestwireConfig):
        raise invalid("config", f"is a {type(config).__name__}: give a GuestwireConfig, an image's path or a target")
    return GuestSource(config.target, config.launcher, config.image, config.token or os.environ.get("GUESTWIRE_TOKEN"))


def _config_of_text(text: str) -> GuestwireConfig:
    """Parses text such as "app.tar" in `--sandbox guestwire:app.tar`: a target if it is one, and otherwise an image."""
    try:
        parse_target(text)
    except VMError as error:
        if not os.path.exists(text):
            raise invalid("config", f"names no image that exists, and is no target ({error.message})") from None
        return GuestwireConfig(image=text)
    return GuestwireConfig(target=text)


async def _collect(child: aio.Child) -> Result:
    """Collects a child's output. It stops the child's tree at Inspect's output limit, or if the caller is cancelled."""
    limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
    output: Mapping[str, bytearray] = {"stdout": bytearray(), "stderr": bytearray()}
    async with contextlib.AsyncExitStack() as stopping:
        await stopping.enter_async_context(child)
        async for event in child.events():
            if event.stream == "gap":
                raise failure("INTERRUPTED", f"the agent lost some of the output of {child.id}; it was not run again")
            output[event.stream].extend(event.data)
            if len(output[event.stream]) > limit:
                shown = _both_streams(bytes(output["stdout"][:limit]), bytes(output["stderr"][:limit]))
                raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, shown)
        record = await child.result()
        # Leave its background processes, such as a server, running until the sample ends.
        stopping.pop_all()
    return Result(bytes(output["stdout"]), bytes(output["stderr"]), record, record.exit)


def _both_streams(stdout: bytes, stderr: bytes) -> str:
    return stdout.decode(errors="replace") + stderr.decode(errors="replace")


def _code_of_failed_start(error: VMError) -> int | None:
    """Returns the exit code for a command that could not start, or None if Inspect expects the error to be raised."""
    if isinstance(error, PermissionError):
        return None
    unknown_user = error.detail.step == "user" and error.detail.errno == "ENOENT"
    too_long = error.code == "INVALID_ARGUMENT" and error.detail.limit in ("max_arg_bytes", "max_args_total_bytes")
    return _CANNOT_RUN if unknown_user or too_long else shell_exit_code(error)


@contextlib.contextmanager
def _inspect_errors(*names: str) -> Iterator[None]:
    """Converts errors to the types that Inspect reports to the model. Any other type would end the sample.

    A VMError is already a FileNotFoundError, a PermissionError and so on, where one of those fits.
    """
    if any("\0" in name for name in names):
        raise ValueError("embedded null byte")
    try:
        yield
    except VMError as error:
        detail = error.detail
        if error.code in ("UNAVAILABLE", "INTERRUPTED", "ABORTED"):
            raise SandboxUnavailableError(error.message) from error
        if "user" in (detail.capability, detail.field) or (detail.step, detail.errno) == ("user", "EPERM"):
            raise SandboxUserUnsupportedError(error.message) from error
        raise
