"""The values that calls return.

ErrorDetail and CommandError are here, and not in _errors.py, because they and Result refer to each other.
"""

import dataclasses
import subprocess
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

_SHOWN_STDERR_BYTES = 2000

ErrorCode = Literal[
    "INVALID_ARGUMENT",
    "INVALID_STATE",
    "START_FAILED",
    "IO_FAILED",
    "QUOTA_EXCEEDED",
    "TIMED_OUT",
    "ABORTED",
    "INTERRUPTED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "ALREADY_ATTACHED",
    "EXPIRED",
    "DISABLED",
    "UNSUPPORTED",
    "UNAUTHENTICATED",
    "PERMISSION_DENIED",
    "UNAVAILABLE",
    "PROTOCOL_ERROR",
    "INTERNAL",
]

Status = Literal[
    "starting", "running", "cancelling", "exited", "timed_out", "cancelled", "failed", "interrupted", "unknown"
]
"""A status that a newer backend has and this client does not is "unknown", which is never a success."""
StopCause = Literal["timeout", "expiry", "cancel", "output_limit", "abandoned", "shutdown", "out_of_memory", "unknown"]


@dataclasses.dataclass(frozen=True, slots=True)
class Exit:
    """How a program ended, as the kernel told it: with a `code`, or by a `signal`, never both."""

    code: int | None = None
    signal: int | None = None
    """Linux's number, whatever the host is."""
    signal_name: str | None = None
    """Such as "SIGKILL". A real-time signal has none."""
    core_dumped: bool = False

    @property
    def returncode(self) -> int:
        """As in `subprocess`: the code, or the signal's number negated."""
        return -self.signal if self.signal else self.code or 0

    def __str__(self) -> str:
        if self.signal is None:
            return f"exited with code {self.code}"
        return f"was killed by {self.signal_name or f'signal {self.signal}'}"


@dataclasses.dataclass(frozen=True, slots=True)
class Usage:
    wall_ms: float
    user_cpu_ms: float
    system_cpu_ms: float
    peak_memory_bytes: int | None


@dataclasses.dataclass(frozen=True, slots=True)
class ProcessInfo:
    pid: int
    name: str


@dataclasses.dataclass(frozen=True, slots=True)
class TerminalSize:
    cols: int
    rows: int


@dataclasses.dataclass(frozen=True, slots=True)
class InputState:
    offset: int
    ended: bool
    closed: bool


@dataclasses.dataclass(frozen=True, slots=True)
class ErrorDetail:
    """What is known of an error. `ErrorDetail` in errors.proto says what the backend's fields mean."""

    execution_id: str | None = None
    started: Literal["no", "yes", "unknown"] | None = None
    field: str | None = None
    limit: str | None = None
    limit_value: int | None = None
    step: str | None = None
    errno: str | None = None
    path: str | None = None
    capability: str | None = None
    result: "Result | None" = None
    """The output so far and the record, for an `exec` that was stopped."""
    max_output_bytes: int | None = None
    missing_bytes: int | None = None
    """For a gap in a byte stream, its size. `cursor` is the position after it."""
    cursor: int | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class StartFailure:
    code: ErrorCode
    message: str
    detail: ErrorDetail


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    """The record of one run. `Execution` in execution.proto says what each field means."""

    id: str
    instance_id: str
    status: Status
    exit: Exit | None
    cause: StopCause | None
    pid: int | None
    command: str
    args: tuple[str, ...]
    cwd: str
    user: str
    env_names: tuple[str, ...]
    labels: Mapping[str, str]
    terminal: TerminalSize | None
    created_at: datetime | None
    finished_at: datetime | None
    usage: Usage | None
    output_bytes: int
    retained_from: int
    acknowledged: int
    exit_cursor: int | None
    truncated: bool
    output_left_open: bool
    attached: bool
    owner_epoch: int
    input: InputState | None
    killed: tuple[ProcessInfo, ...]
    survivors: tuple[ProcessInfo, ...]
    has_survivors: bool
    failure: StartFailure | None
    shortened: bool = False
    filter_left_running: bool = False
    """Output was ended while a filter on it still ran. What the filter held reaches the log only later, as history."""
    name: str | None = None
    """The name that it was started with."""
    session: str | None = None
    """The session in which it ran."""
    _final: bool = dataclasses.field(default=False, repr=False)
    """Tells whether an unknown status is final."""

    @property
    def active(self) -> bool:
        """The status is not yet final."""
        return self.status in ("starting", "running", "cancelling") or (self.status == "unknown" and not self._final)

    @property
    def ok(self) -> bool:
        """It exited by itself with code 0. Nothing else is a success."""
        return self.status == "exited" and self.exit is not None and self.exit.code == 0


@dataclasses.dataclass(frozen=True, slots=True)
class Cut:
    """`missing_bytes` are missing at `offset` in what was returned."""

    offset: int
    missing_bytes: int


@dataclasses.dataclass(frozen=True, slots=True)
class Result:
    """What a program that ran to its end left, in the manner of `subprocess.CompletedProcess`."""

    stdout: bytes
    stderr: bytes
    record: Record = dataclasses.field(repr=False)
    exit: Exit | None
    """None only in an error's `detail.result`."""
    stdout_cut: Cut | None = None
    stderr_cut: Cut | None = None
    _args: tuple[str, ...] | None = dataclasses.field(default=None, repr=False)
    """All of the arguments, where the record has only their beginning."""
    _given_title: str | None = dataclasses.field(default=None, repr=False)
    """From the request, which says more of a shell line or a script than the record does."""

    @property
    def args(self) -> list[str]:
        return [self.record.command, *(self._args or self.record.args)]

    @property
    def returncode(self) -> int | None:
        return self.exit.returncode if self.exit else None

    @property
    def ok(self) -> bool:
        return self.record.ok

    @property
    def truncated(self) -> bool:
        """Some output is missing from this result. The cuts say where."""
        if self.stdout_cut or self.stderr_cut or len(self.stdout) + len(self.stderr) < self.record.output_bytes:
            return True
        # The record of a program that exited counts every byte, so its flag may only mean that an observer got a gap.
        return self.record.truncated and self.record.status != "exited"

    @property
    def stdout_text(self) -> str:
        """As UTF-8, with U+FFFD for what is not."""
        return self.stdout.decode(errors="replace")

    @property
    def stderr_text(self) -> str:
        return self.stderr.decode(errors="replace")

    @property
    def _title(self) -> str:
        """How messages name what ran."""
        record = self.record
        is_line = len(record.args) == 2 and record.args[0] in ("-c", "-lc") and record.command.endswith("sh")
        named = record.args[-1] if is_line or (record.session and record.args) else record.command
        return self._given_title or repr(named[:200])

    def check(self) -> "Result":
        """Returns itself for a success, and otherwise raises CommandError."""
        if not self.ok:
            raise CommandError(self)
        return self


class CommandError(subprocess.CalledProcessError):
    """Raised by `Result.check` for a program that did not succeed."""

    __module__ = "guestwire"
    code = "COMMAND_FAILED"

    def __init__(self, result: Result) -> None:
        super().__init__(result.returncode or 0, result.args, result.stdout, result.stderr)
        self.result = result

    def __str__(self) -> str:
        record = self.result.record
        ending = record.exit if record.status == "exited" else f"has the status {record.status}"
        # As a repr, since the guest chooses these bytes and a traceback goes to a terminal.
        words = self.result.stderr[-_SHOWN_STDERR_BYTES:].decode(errors="replace").strip()
        return f"{self.result._title} {ending}" + (f": {words!r}" if words else "")

    def __reduce__(self) -> tuple[Any, ...]:
        return CommandError, (self.result,)


@dataclasses.dataclass(frozen=True, slots=True)
class Output:
    """A piece of the log, whose bounds need not match the program's writes, or a part that is no longer kept."""

    stream: Literal["stdout", "stderr", "gap"]
    data: bytes
    cursor: int
    """The position after it."""
    missing_bytes: int = 0
    """The size of a gap, whose `data` is empty."""
    size_unknown: bool = False
    """The agent died while the program ran, so this gap may be larger than `missing_bytes`, which may be 0."""


@dataclasses.dataclass(frozen=True, slots=True)
class OutputPage:
    events: tuple[Output, ...]
    cursor: int
    """The cursor to ask for next."""
    done: bool
    record: Record


@dataclasses.dataclass(frozen=True, slots=True)
class Defaults:
    """What new executions start with."""

    env_names: tuple[str, ...]
    user: str
    workspace: str
    expires_at: datetime | None


@dataclasses.dataclass(frozen=True, slots=True)
class Info:
    """`InfoResponse` in system.proto says what each field means."""

    name: str
    version: str
    protocol_revision: int
    instance_id: str
    capabilities: frozenset[str]
    limits: Mapping[str, int]
    tree_tracking: Literal["proc", "cgroup"] | None
    defaults: Defaults
    kernel_release: str
    machine: str
    first_instance_id: str = ""
