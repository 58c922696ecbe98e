"""The keyword arguments that several calls share. Times are in seconds, and None means the default."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypedDict

from ._records import Output

Name = str | bytes | os.PathLike[str] | os.PathLike[bytes]
"""An argument or a path. Bytes, and text as `os.fsdecode` makes it, are for names that are not UTF-8."""
Data = str | bytes | bytearray | memoryview
"""Text is sent as UTF-8."""
OutputCallback = Callable[[str], object]
"""In `guestwire.aio`, what it returns is awaited if it can be."""
Scope = Literal["process", "process-group", "tree"]


class Limits(TypedDict, total=False):
    """A limit that the guest cannot enforce is UNSUPPORTED, never ignored."""

    memory_bytes: int
    pids: int
    cpus: float
    rlimits: Mapping[str, int | tuple[int | None, int | None] | None]
    """By the name after RLIMIT_, in lower case: one value for both limits, or soft and hard. None is unlimited."""


class StartOptions(TypedDict, total=False):
    cwd: Name | None
    """Absolute. Default: the workspace."""
    env: Mapping[str, str] | None
    """Laid over the guest's defaults."""
    user: str | None
    """A name or uid, with an optional ":group"."""
    id: str | None
    """The same id and command never run twice. Default: a random one."""
    name: str | None
    """Stands for the id in any call. It is free again once the execution has ended."""
    session: str | None
    """The name of a session to run in. What a line changes there holds for the lines that follow."""
    generated_id: bool
    """`id` was made up at random, so the guest may forget it in time. Any other is remembered until it reboots."""
    instance_id: str | None
    """The `info.instance_id` under which `id` was first used, when another process repeats a start."""
    labels: Mapping[str, str] | None
    timeout: float | None
    """A deadline in the guest. Default: 10 minutes for `exec`, and otherwise none. `math.inf` is none."""
    kill_grace: float | None
    """From SIGTERM to SIGKILL when it is stopped. Default 2."""
    after_exit: Literal["leave", "follow", "kill"] | None
    """What becomes of children that outlive the program. Default: "follow" for `spawn`, and otherwise "leave"."""
    merge_stderr: bool
    """Sends stderr down stdout's pipe, so that their order is true."""
    shell_text: bool
    """`argv` is a shell, "-c" or "-lc", and a text, which is then treated as `shell` treats its own."""
    limits: Limits | None
    abandon_after: float | None
    """How long this caller may be gone before the execution is stopped. `math.inf` is never. Default 300."""


class ExecOptions(StartOptions, total=False):
    stdin: Data | None
    """All of the input. Default: none."""
    max_output_bytes: int | None
    """For both streams together. Default 1 MiB."""
    on_overflow: Literal["stop", "truncate"] | None
    """Past `max_output_bytes`: "stop" (the default) raises, and "truncate" runs on and keeps the head and the tail."""
    on_stdout: OutputCallback | None
    """Gets the output as it comes, as text in pieces of any size. The program waits for a slow one."""
    on_stderr: OutputCallback | None


class ReadOptions(TypedDict, total=False):
    owner_key: str | None
    """Whoever knows this key can resume as the owner. Default: a random one."""
    manual_ack: bool
    """The guest keeps output until `ack` is called for it."""
    on_gap: Callable[[Output], object] | None
    """Lets the byte streams go on past a gap. Without it, a gap raises EXPIRED or INTERRUPTED."""


class SpawnOptions(StartOptions, ReadOptions, total=False):
    script: Data | None
    """Runs `argv... FILE script_args...` with this in a private FILE. An empty `argv` means /bin/sh."""
    script_args: Sequence[str]
    detached: bool
    """Has no owner: it never blocks, needs no reader, and outlives `dispose`."""
    retain_bytes: int | None
    """How much of the newest output stays readable as history. Default 16 MiB if detached or named, or else 2."""


class AttachOptions(ReadOptions, total=False):
    cursor: int | None
    """Where in the log to begin. Default 0."""
    resumes: bool
    """`cursor` is that of a received event. If a restore has undone that output, the stream is INTERRUPTED."""
    read_only: bool
    """Observes: slows nobody, cannot write, and gets a gap if it falls behind."""
    takeover: bool
    """Replaces another owner."""
    instance_id: str | None
    """The instance under which it was started: an id that was lost is then INTERRUPTED, not NOT_FOUND."""
