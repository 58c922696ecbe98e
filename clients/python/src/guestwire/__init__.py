"""Runs commands inside a Linux VM.

This is the blocking API. `guestwire.aio` is the same for asyncio, and `guestwire.v1` holds the generated code.
"""

from ._blocking.api import VM, Child, Executions, Reader, Terminal, Writer, connect
from ._errors import CommandError, ErrorCode, ErrorDetail, VMError
from ._options import AttachOptions, ExecOptions, Limits, SpawnOptions
from ._records import (
    Cut,
    Defaults,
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

__all__ = [
    "VM",
    "AttachOptions",
    "Child",
    "CommandError",
    "Cut",
    "Defaults",
    "ErrorCode",
    "ErrorDetail",
    "ExecOptions",
    "Executions",
    "Exit",
    "Info",
    "InputState",
    "Limits",
    "Output",
    "OutputPage",
    "ProcessInfo",
    "Reader",
    "Record",
    "Result",
    "SpawnOptions",
    "StartFailure",
    "Status",
    "StopCause",
    "Terminal",
    "TerminalSize",
    "Usage",
    "VMError",
    "Writer",
    "connect",
]
