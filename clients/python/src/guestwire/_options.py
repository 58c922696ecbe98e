"""The keyword arguments that several calls share. Times are in seconds, and None means the default."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypedDict

from ._records import Output

Name = str | bytes | os.PathLike[str] | os.PathLike[bytes]
"""An argument or a path. For a name that is not UTF-8, pass bytes, or text as `os.fsdecode` returns it."""
Data = str | bytes | bytearray | memoryview
"""Text is sent as UTF-8."""
OutputCallback = Callable[[str], object]
"""Receives output as text. In `guestwire.aio`, the callback's result is awaited if it is awaitable."""
Scope = Literal["process", "process-group", "tree"]


class Limits(TypedDict, total=False):
    """Limits on the resources of an execution. If the guest cannot enforce one, the start raises UNSUPPORTED."""

    memory_bytes: int
    pids: int
    cpus: float
    rlimits: Mapping[str, int | tuple[int | None, int | None] | None]
    """Per-process limits, keyed by the lower-case name after RLIMIT_, such as "nofile".

    Give one value for both limits, or a pair of the soft and the hard limit. None means unlimited.
    """


class StartOptions(TypedDict, total=False):
    cwd: Name | None
    """The working directory, as an absolute path. Default: the workspace."""
    env: Mapping[str, str] | None
    """Environment variables to add to the default environment."""
    user: str | None
    """The user to run as: a name or uid, with an optional ":group"."""
    id: str | None
    """The id of the execution. Repeating a start with the same id and command joins the first. Default: a random id."""
    name: str | None
    """A name that every call accepts in place of the id. It can be reused once the execution has ended."""
    session: str | None
    """The name of a session to run in. Changes that a line makes to the session apply to the lines after it."""
    generated_id: bool
    """Declares that `id` was generated at random, so the agent does not have to remember it until the guest reboots."""
    instance_id: str | None
    """When you repeat another process's start, the `info.instance_id` under which `id` was first used."""
    labels: Mapping[str, str] | None
    timeout: float | None
    """Seconds until the agent stops the execution, or `math.inf`.

    Default: 10 minutes for `exec`, and otherwise none.
    """
    kill_grace: float | None
    """Seconds between SIGTERM and SIGKILL when the execution is stopped. Default 2."""
    after_exit: Literal["leave", "follow", "kill"] | None
    """What happens to child processes that outlive the program. Default: "follow" for `spawn`, and otherwise "leave".

    "leave" lets them run, "follow" keeps reading until they close their output, and "kill" stops them.
    """
    merge_stderr: bool
    """Sends stderr into the same pipe as stdout, which preserves the exact order of the two."""
    shell_text: bool
    """Declares that `argv` is a shell, "-c" or "-lc", and a line.

    The line is then handled as `VM.shell` handles one.
    """
    limits: Limits | None
    abandon_after: float | None
    """Seconds that this client may be disconnected before the execution is stopped, or `math.inf`. Default 300."""


class ExecOptions(StartOptions, total=False):
    stdin: Data | None
    """The program's entire standard input. Default: no input."""
    max_output_bytes: int | None
    """The limit on stdout and stderr together. `on_overflow` says what happens beyond it. Default 1 MiB."""
    on_overflow: Literal["stop", "truncate"] | None
    """What to do when the output exceeds `max_output_bytes`.

    "stop" (the default) stops the program and raises QUOTA_EXCEEDED. "truncate" lets the program run on, and keeps the
    beginning and the end of each stream.
    """
    on_stdout: OutputCallback | None
    """Called with stdout as it arrives, as text in pieces of any size. A slow callback slows the program down."""
    on_stderr: OutputCallback | None


class ReadOptions(TypedDict, total=False):
    owner_key: str | None
    """The secret that identifies the execution's owner. Any client that knows it can resume. Default: a random key."""
    manual_ack: bool
    """Makes the agent keep output until you call `ack` for it, so it can be read again after your process crashes."""
    on_gap: Callable[[Output], object] | None
    """Called when the agent no longer has some output. Without it, such a gap raises EXPIRED or INTERRUPTED."""


class SpawnOptions(StartOptions, ReadOptions, total=False):
    script: Data | None
    """A script to run as `argv... FILE script_args...`, where FILE is a private file. An empty `argv` means /bin/sh."""
    script_args: Sequence[str]
    detached: bool
    """Starts the program with no owner. It never blocks on its output, needs no reader, and outlives `dispose`."""
    retain_bytes: int | None
    """How much of the newest output is kept for later readers. Default: 16 MiB if detached or given an id, or 2 MiB."""


class AttachOptions(ReadOptions, total=False):
    cursor: int | None
    """The position in the execution's output at which to start reading, as in an event's `cursor`. Default 0."""
    resumes: bool
    """Declares that `cursor` is from an event that you received.

    If a restore has undone it, reads raise INTERRUPTED.
    """
    read_only: bool
    """Attaches as an observer, which cannot write and never slows the program. It gets a gap if it falls behind."""
    takeover: bool
    """Takes ownership even if the execution has another owner."""
    instance_id: str | None
    """The `info.instance_id` at the start. With it, a lost execution raises INTERRUPTED instead of NOT_FOUND."""
