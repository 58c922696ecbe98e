"""Runs commands inside a Linux VM.

This is the blocking API. `guestwire.aio` is the same for asyncio, and `guestwire.v1` holds the generated code.
"""

from ._blocking.api import (
    VM,
    Child,
    Executions,
    Files,
    Forward,
    Reader,
    Reverse,
    Session,
    Syncing,
    Terminal,
    Tunnel,
    Watch,
    Writer,
    connect,
    launch,
)
from ._errors import VMError
from ._files.copy import Copied
from ._files.info import EditedFile, FileInfo, FoundFile
from ._files.sync.passes import Synced, SyncOptions
from ._files.watch import FileEvent
from ._options import AttachOptions, ExecOptions, Limits, SpawnOptions
from ._records import (
    CommandError,
    Cut,
    Defaults,
    ErrorCode,
    ErrorDetail,
    Exit,
    Info,
    InputState,
    Output,
    OutputPage,
    ProcessInfo,
    Record,
    Result,
    StartFailure,
    Status,
    StopCause,
    TerminalSize,
    Usage,
)
from ._sessions import SessionInfo
from ._stats import AgentStats, CpuStats, DiskStats, MemoryStats, Stats

__all__ = [
    "VM",
    "AgentStats",
    "AttachOptions",
    "Child",
    "CommandError",
    "Copied",
    "CpuStats",
    "Cut",
    "Defaults",
    "DiskStats",
    "EditedFile",
    "ErrorCode",
    "ErrorDetail",
    "ExecOptions",
    "Executions",
    "Exit",
    "FileEvent",
    "FileInfo",
    "Files",
    "Forward",
    "FoundFile",
    "Info",
    "InputState",
    "Limits",
    "MemoryStats",
    "Output",
    "OutputPage",
    "ProcessInfo",
    "Reader",
    "Record",
    "Result",
    "Reverse",
    "Session",
    "SessionInfo",
    "SpawnOptions",
    "StartFailure",
    "Stats",
    "Status",
    "StopCause",
    "SyncOptions",
    "Synced",
    "Syncing",
    "Terminal",
    "TerminalSize",
    "Tunnel",
    "Usage",
    "VMError",
    "Watch",
    "Writer",
    "connect",
    "launch",
]
