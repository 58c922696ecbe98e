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
"""The state of an execution. "unknown" stands for a status from a newer backend, and never means success."""
StopCause = Literal["timeout", "expiry", "cancel", "output_limit", "abandoned", "shutdown", "out_of_memory", "unknown"]


@dataclasses.dataclass(frozen=True, slots=True)
class Exit:
    """How a program ended, as reported by the kernel: with a `code` or by a `signal`, never both."""

    code: int | None = None
    signal: int | None = None
    """The signal's number on Linux, whatever the host's own numbers are."""
    signal_name: str | None = None
    """The signal's name, such as "SIGKILL". It is None for a real-time signal."""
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
    """Details of an error. A field is None if it is unknown. `ErrorDetail` in errors.proto documents most of them."""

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
    """The record of one run of a program. `Execution` in execution.proto documents each field."""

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
    """True if the output was ended while a filter, as in `exec > >(sed …)`, still ran. Only observers get the rest."""
    name: str | None = None
    """The name that it was started with."""
    session: str | None = None
    """The session in which it ran."""
    _final: bool = dataclasses.field(default=False, repr=False)
    """Tells whether an unknown status is final."""

    @property
    def active(self) -> bool:
        """True until the execution is over."""
        return self.status in ("starting", "running", "cancelling") or (self.status == "unknown" and not self._final)

    @property
    def ok(self) -> bool:
        """True if the program exited by itself with code 0."""
        return self.status == "exited" and self.exit is not None and self.exit.code == 0


@dataclasses.dataclass(frozen=True, slots=True)
class Cut:
    """Marks where output was removed: `missing_bytes` are missing at position `offset` of the returned stream."""

    offset: int
    missing_bytes: int


@dataclasses.dataclass(frozen=True, slots=True)
class Result:
    """The output and the exit of a program that ran to its end, like `subprocess.CompletedProcess`."""

    stdout: bytes
    stderr: bytes
    record: Record = dataclasses.field(repr=False)
    exit: Exit | None
    """How the program ended. It can be None only in an error's `detail.result`."""
    stdout_cut: Cut | None = None
    stderr_cut: Cut | None = None
    _args: tuple[str, ...] | None = dataclasses.field(default=None, repr=False)
    """The complete arguments, if the record holds only their beginning."""
    _given_title: str | None = dataclasses.field(default=None, repr=False)
    """The name for error messages, taken from the request, which knows more of a shell line or script than the record.
    """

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
        """True if some output is missing from this result. `stdout_cut` and `stderr_cut` say where."""
        if self.stdout_cut or self.stderr_cut or len(self.stdout) + len(self.stderr) < self.record.output_bytes:
            return True
        # If the program exited, the count above is exact, and the record's flag may only mean that an observer got a
        # gap.
        return self.record.truncated and self.record.status != "exited"

    @property
    def stdout_text(self) -> str:
        """`stdout` decoded as UTF-8, with U+FFFD in place of invalid bytes."""
        return self.stdout.decode(errors="replace")

    @property
    def stderr_text(self) -> str:
        """`stderr` decoded as UTF-8, with U+FFFD in place of invalid bytes."""
        return self.stderr.decode(errors="replace")

    @property
    def _title(self) -> str:
        """Names the program in error messages: by its shell line, or else by its command."""
        record = self.record
        is_line = len(record.args) == 2 and record.args[0] in ("-c", "-lc") and record.command.endswith("sh")
        named = record.args[-1] if is_line or (record.session and record.args) else record.command
        return self._given_title or repr(named[:200])

    def check(self) -> "Result":
        """Returns this result if the program succeeded, and otherwise raises CommandError."""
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
        # Use repr, so that the guest cannot send escape sequences to a terminal that shows the traceback.
        words = self.result.stderr[-_SHOWN_STDERR_BYTES:].decode(errors="replace").strip()
        return f"{self.result._title} {ending}" + (f": {words!r}" if words else "")

    def __reduce__(self) -> tuple[Any, ...]:
        return CommandError, (self.result,)


@dataclasses.dataclass(frozen=True, slots=True)
class Output:
    """A piece of output, or a gap where the agent no longer has the output. Pieces need not match the writes."""

    stream: Literal["stdout", "stderr", "gap"]
    data: bytes
    cursor: int
    """The position in the execution's output just after this piece."""
    missing_bytes: int = 0
    """The size of a gap, whose `data` is empty."""
    size_unknown: bool = False
    """True if the agent died while the program ran.

    More than `missing_bytes` may then be missing, even if that is 0.
    """


@dataclasses.dataclass(frozen=True, slots=True)
class OutputPage:
    events: tuple[Output, ...]
    cursor: int
    """The cursor to ask for next."""
    done: bool
    record: Record


@dataclasses.dataclass(frozen=True, slots=True)
class Defaults:
    """The settings that new executions start with."""

    env_names: tuple[str, ...]
    user: str
    workspace: str
    expires_at: datetime | None


@dataclasses.dataclass(frozen=True, slots=True)
class Info:
    """The backend's version, capabilities and limits. `InfoResponse` in system.proto documents each field."""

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
