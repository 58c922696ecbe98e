"""A session's lifecycle, commands and ports. The SDK builds its other operations on these, as shell commands."""

import asyncio
import contextlib
import io
import math
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal, cast

from agents.sandbox.errors import (
    ExecNonZeroError,
    ExecTimeoutError,
    ExecTransportError,
    ExposedPortUnavailableError,
    MountConfigError,
    WorkspaceStartError,
)
from agents.sandbox.manifest import Manifest
from agents.sandbox.session.pty_types import PtyExecUpdate
from agents.sandbox.session.sandbox_session_state import SandboxSessionState
from agents.sandbox.session.snapshot_lifecycle import workspace_archive_on_resume
from agents.sandbox.session.tar_workspace import workspace_tar_exclude_args
from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User

from .. import aio
from .._errors import VMError
from .._guest_source import GuestSource, shell_exit_code
from .._options import StartOptions
from .._records import Info
from .._remove_tree import remove_tree
from .._system_path import SYSTEM_PATH
from .._tasks import within
from . import _snapshots
from ._files import SessionFiles, name_of
from ._processes import Processes

# A result cannot say that it is incomplete, so a command that prints more than this is an error.
_MAX_OUTPUT_BYTES = 64 << 20
# The SDK runs these programs to create a manifest's accounts, and assumes that it is root.
_ACCOUNT_PROGRAMS = ("groupadd", "useradd", "usermod")
# The exit code of groupadd and useradd for a name that exists, as it does for the second session in a target's guest.
_NAME_IN_USE = 9


class GuestwireSandboxSessionState(SandboxSessionState):
    type: Literal["guestwire"] = "guestwire"
    instance_id: str | None = None
    """The agent that the session last ran with. It distinguishes the guest that has the workspace from a new guest."""


def refuse_mounts(manifest: Manifest) -> None:
    for _, path in manifest.mount_targets():
        remedy = "copy the files in with a LocalDir or a File entry"
        raise MountConfigError(message=f"guestwire cannot mount storage at {path.as_posix()}: {remedy}")


class GuestwireSandboxSession(SessionFiles):
    """What `GuestwireSandboxClient` wraps. The SDK's `BaseSandboxSession` says what each method does."""

    state: GuestwireSandboxSessionState

    def __init__(
        self,
        state: GuestwireSandboxSessionState,
        source: GuestSource,
        open_guests: dict[uuid.UUID, aio.VM],
        max_snapshot_bytes: int,
    ) -> None:
        self.state = state
        self._source = source
        # The client's shared table, in which a resumed session finds its guest if that was never shut down.
        self._open_guests = open_guests
        self._guest = open_guests.get(state.session_id)
        self._max_snapshot_bytes = max_snapshot_bytes
        self._processes = Processes()
        self._forwards: dict[int, aio.Forward] = {}
        self._opening = asyncio.Lock()
        self._started = False

    @property
    def _vm(self) -> aio.VM:
        if self._guest:
            return self._guest
        raise VMError("INVALID_STATE", "the session is not running: start it, or enter it with `async with`")

    async def start(self) -> None:
        try:
            await super().start()
        except BaseException:
            # If `__aenter__` fails, `__aexit__` is not called, so shut down here.
            await self._shutdown_backend()
            raise

    async def running(self) -> bool:
        return self._started and await self._guest_answers()

    async def _guest_answers(self) -> bool:
        try:
            info = await self._vm.refresh_info()
        except VMError:
            return False
        return _identity(info) == self.state.instance_id

    async def _ensure_backend_started(self) -> None:
        async with self._opening:
            preserved = await self._guest_answers()
            if not preserved:
                await self._shutdown_backend()
                vm = self._guest = self._open_guests[self.state.session_id] = await self._source.open()
                # A freshly launched guest never counts as the same one, because guests that are launched from one VM
                # snapshot share their first instance id.
                preserved = not self._source.fresh and _identity(vm.info) == self.state.instance_id
                self.state.instance_id = _identity(vm.info)
            # A start that failed half way may have left a root without the manifest's files.
            self._set_start_state_preserved(preserved and self.state.workspace_root_ready)
            self.state.workspace_root_ready &= preserved
            # Set this already, because the rest of the SDK's start calls `running` to decide whether to keep the
            # existing workspace.
            self._started = True

    async def _prepare_backend_workspace(self) -> None:
        refuse_mounts(self.state.manifest)
        vm, root = self._vm, self.state.manifest.root
        try:
            await vm.files.make_directory(root, create_parents=True)
        except PermissionError:
            uid, gid = (await vm.shell("id -u; id -g", login=False)).check().stdout_text.split()
            await vm.files.make_directory(root, create_parents=True, user="root")
            (await vm.exec(["chown", "-h", "--", f"{uid}:{gid}", root], user="root", env=SYSTEM_PATH)).check()

    def _wrap_start_error(self, error: Exception) -> Exception:
        if not isinstance(error, VMError):
            return error
        return WorkspaceStartError(path=self._workspace_root_path(), message=str(error), cause=error)

    async def _validate_manifest_application(
        self, *, only_ephemeral: bool = False, manifest: Manifest | None = None, session_running: bool | None = None
    ) -> None:
        refuse_mounts(manifest or self.state.manifest)
        await super()._validate_manifest_application(
            only_ephemeral=only_ephemeral, manifest=manifest, session_running=session_running
        )

    async def _before_shutdown(self) -> None:
        """Does nothing. Disposing of the VM stops every process, and unlike separate stops it cannot be cut short."""

    async def _shutdown_backend(self) -> None:
        self._started = False
        self._forwards.clear()
        self._processes.forget_all()
        vm, self._guest = self._guest, None
        if vm:
            if self._open_guests.get(self.state.session_id) is vm:
                del self._open_guests[self.state.session_id]
            await vm.dispose()

    async def _aclose_dependencies(self) -> None:
        # Shut down here too, because this is the only closing step that the SDK still runs after a snapshot has failed.
        try:
            await self._shutdown_backend()
        finally:
            await super()._aclose_dependencies()

    async def exec(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
    ) -> ExecResult:
        """Runs a command. The agent itself switches to `user`, so the guest needs no sudo."""
        argv, options = await self._plan(command, shell, user)
        options["timeout"] = math.inf if timeout is None else timeout
        with _command_errors(command, timeout):
            vm = self._vm
            limit = min(_MAX_OUTPUT_BYTES, vm.info.limits["max_exec_output_bytes"] or _MAX_OUTPUT_BYTES)
            try:
                result = await vm.exec(argv, max_output_bytes=limit, **options)
            except VMError as error:
                if (code := shell_exit_code(error)) is None:
                    raise
                return ExecResult(stdout=b"", stderr=f"{error.message}\n".encode(), exit_code=code)
        return ExecResult(stdout=result.stdout, stderr=result.stderr, exit_code=cast(int, shell_exit_code(result)))

    async def _exec_internal(self, *command: str | Path, timeout: float | None = None) -> ExecResult:
        return await self.exec(*command, timeout=timeout, shell=False)

    async def _exec_checked_nonzero(self, *command: str | Path) -> ExecResult:
        if command[0] == "chgrp":
            # Only root can give a file to a group that its owner is not in. With -h, it follows no link to do so.
            command = ("chgrp", "-h", *command[1:])
        elif command[0] not in _ACCOUNT_PROGRAMS:
            return await super()._exec_checked_nonzero(*command)
        with _command_errors(command, None):
            ran = await self._vm.exec([str(word) for word in command], user="root", env=SYSTEM_PATH, timeout=math.inf)
        result = ExecResult(stdout=ran.stdout, stderr=ran.stderr, exit_code=cast(int, shell_exit_code(ran)))
        if result.exit_code not in (0, _NAME_IN_USE):
            raise ExecNonZeroError(result, command=command)
        return result

    async def _plan(
        self, command: Sequence[str | Path], shell: bool | list[str], user: str | User | None
    ) -> tuple[list[str], StartOptions]:
        argv = self._prepare_exec_command(*command, shell=shell, user=None)
        is_line = len(argv) == 3 and PurePosixPath(argv[0]).name in ("sh", "bash") and argv[1] in ("-c", "-lc")
        manifest = self.state.manifest
        env = await manifest.environment.resolve()
        return argv, {"cwd": manifest.root, "env": env, "user": name_of(user), "shell_text": is_line}

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        """As in the SDK's own sandboxes, `timeout` bounds the start and not the program."""
        argv, options = await self._plan(command, shell, user)
        with _command_errors(command, timeout):
            try:
                process_id = await within(timeout, self._processes.start(self._vm, argv, tty, options), "the start")
            except VMError as error:
                if (code := shell_exit_code(error)) is None:
                    raise
                return PtyExecUpdate(None, f"{error.message}\n".encode(), code, None)
            return await self._processes.first_update(process_id, yield_time_s, max_output_tokens)

    async def pty_write_stdin(
        self, *, session_id: int, chars: str, yield_time_s: float | None = None, max_output_tokens: int | None = None
    ) -> PtyExecUpdate:
        with _command_errors(["write_stdin", str(session_id)], None):
            return await self._processes.next_update(session_id, chars, yield_time_s, max_output_tokens)

    async def pty_terminate_all(self) -> None:
        await self._processes.stop_all()

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        try:
            async with self._opening:
                if port not in self._forwards:
                    self._forwards[port] = await self._vm.forward(port)
        except VMError as error:
            ports = self.state.exposed_ports
            raise ExposedPortUnavailableError(
                port=port, exposed_ports=ports, reason="backend_unavailable", cause=error
            ) from error
        return ExposedPortEndpoint(host="127.0.0.1", port=self._forwards[port].local_port)

    async def _snapshot_user(self) -> str | None:
        """Only root can read, remove and restore the files of a manifest's other accounts."""
        manifest = self.state.manifest
        if not manifest.users and not manifest.groups:
            return None
        # A command may have put a link in the workspace's place, which root must not follow.
        if PurePosixPath(await self._vm.files.realpath(manifest.root)) != PurePosixPath(manifest.root):
            raise VMError("INVALID_STATE", f"{manifest.root} leads through a link: give the manifest its real path")
        return "root"

    async def _persist_snapshot(self) -> None:
        # A session that was never started, or is closed twice, has nothing to save.
        if self._guest:
            await super()._persist_snapshot()

    async def persist_workspace(self) -> io.IOBase:
        root, excludes = self._workspace_root_path(), workspace_tar_exclude_args(self)
        with _snapshots.saving(root):
            user = await self._snapshot_user()
            return await _snapshots.save(self._vm, root, excludes, user, self._max_snapshot_bytes)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        await self._hydrate(data, replace=False)

    async def _restore_snapshot_into_workspace_on_resume(self) -> None:
        async with workspace_archive_on_resume(self, clear_workspace=False) as data:
            await self._hydrate(data, replace=True)

    async def _hydrate(self, data: io.IOBase, *, replace: bool) -> None:
        root = self._workspace_root_path()
        with _snapshots.restoring(root), await _snapshots.checked(data) as archive:
            # Nothing is removed until the archive is known to be good, and tar needs the accounts that it names.
            if replace:
                await self._clear_workspace_root_on_resume()
                await self.provision_manifest_accounts()
            await _snapshots.extract(self._vm, root, archive, await self._snapshot_user())

    async def _clear_workspace_root_on_resume(self) -> None:
        """Empties the workspace.

        The SDK's version refuses a link that leads outside, and misreads names with newlines.
        """
        root, user = PurePosixPath(self.state.manifest.root), await self._snapshot_user()
        for entry in await self._vm.files.list(root, user=user):
            await remove_tree(self._vm, str(root / entry.name), user)


def _identity(info: Info) -> str:
    return info.first_instance_id or info.instance_id


@contextlib.contextmanager
def _command_errors(command: Sequence[str | Path], timeout: float | None) -> Iterator[None]:
    """Converts errors to the SDK's. None is marked as retryable, or the SDK would run the command a second time."""
    try:
        yield
    except TimeoutError as error:
        raise ExecTimeoutError(command=command, timeout_s=timeout, cause=error) from error
    except VMError as error:
        raise ExecTransportError(command=command, message=str(error), cause=error) from error
