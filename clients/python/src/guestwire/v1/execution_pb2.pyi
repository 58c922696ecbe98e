import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from guestwire.v1 import errors_pb2 as _errors_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STATUS_UNSPECIFIED: _ClassVar[Status]
    STATUS_STARTING: _ClassVar[Status]
    STATUS_RUNNING: _ClassVar[Status]
    STATUS_CANCELLING: _ClassVar[Status]
    STATUS_EXITED: _ClassVar[Status]
    STATUS_TIMED_OUT: _ClassVar[Status]
    STATUS_CANCELLED: _ClassVar[Status]
    STATUS_FAILED: _ClassVar[Status]
    STATUS_INTERRUPTED: _ClassVar[Status]

class StopCause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STOP_CAUSE_UNSPECIFIED: _ClassVar[StopCause]
    STOP_CAUSE_TIMEOUT: _ClassVar[StopCause]
    STOP_CAUSE_EXPIRY: _ClassVar[StopCause]
    STOP_CAUSE_CANCEL: _ClassVar[StopCause]
    STOP_CAUSE_OUTPUT_LIMIT: _ClassVar[StopCause]
    STOP_CAUSE_ABANDONED: _ClassVar[StopCause]
    STOP_CAUSE_SHUTDOWN: _ClassVar[StopCause]
    STOP_CAUSE_OUT_OF_MEMORY: _ClassVar[StopCause]

class OutputStream(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OUTPUT_STREAM_UNSPECIFIED: _ClassVar[OutputStream]
    OUTPUT_STREAM_STDOUT: _ClassVar[OutputStream]
    OUTPUT_STREAM_STDERR: _ClassVar[OutputStream]
STATUS_UNSPECIFIED: Status
STATUS_STARTING: Status
STATUS_RUNNING: Status
STATUS_CANCELLING: Status
STATUS_EXITED: Status
STATUS_TIMED_OUT: Status
STATUS_CANCELLED: Status
STATUS_FAILED: Status
STATUS_INTERRUPTED: Status
STOP_CAUSE_UNSPECIFIED: StopCause
STOP_CAUSE_TIMEOUT: StopCause
STOP_CAUSE_EXPIRY: StopCause
STOP_CAUSE_CANCEL: StopCause
STOP_CAUSE_OUTPUT_LIMIT: StopCause
STOP_CAUSE_ABANDONED: StopCause
STOP_CAUSE_SHUTDOWN: StopCause
STOP_CAUSE_OUT_OF_MEMORY: StopCause
OUTPUT_STREAM_UNSPECIFIED: OutputStream
OUTPUT_STREAM_STDOUT: OutputStream
OUTPUT_STREAM_STDERR: OutputStream

class Execution(_message.Message):
    __slots__ = ("id", "instance_id", "status", "exit", "cause", "pid", "command", "args", "cwd", "user", "env_names", "labels", "terminal", "created_at", "finished_at", "usage", "output_bytes", "retained_from", "acknowledged", "exit_cursor", "truncated", "output_left_open", "attached", "owner_epoch", "input", "killed", "survivors", "has_survivors", "failure", "shortened", "filter_left_running", "name", "session", "succeeded")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    EXIT_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    CWD_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ENV_NAMES_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    TERMINAL_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    FINISHED_AT_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    RETAINED_FROM_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    EXIT_CURSOR_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_LEFT_OPEN_FIELD_NUMBER: _ClassVar[int]
    ATTACHED_FIELD_NUMBER: _ClassVar[int]
    OWNER_EPOCH_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    KILLED_FIELD_NUMBER: _ClassVar[int]
    SURVIVORS_FIELD_NUMBER: _ClassVar[int]
    HAS_SURVIVORS_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    SHORTENED_FIELD_NUMBER: _ClassVar[int]
    FILTER_LEFT_RUNNING_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    id: str
    instance_id: str
    status: Status
    exit: Exit
    cause: StopCause
    pid: int
    command: str
    args: _containers.RepeatedScalarFieldContainer[str]
    cwd: str
    user: str
    env_names: _containers.RepeatedScalarFieldContainer[str]
    labels: _containers.ScalarMap[str, str]
    terminal: TerminalSize
    created_at: _timestamp_pb2.Timestamp
    finished_at: _timestamp_pb2.Timestamp
    usage: Usage
    output_bytes: int
    retained_from: int
    acknowledged: int
    exit_cursor: int
    truncated: bool
    output_left_open: bool
    attached: bool
    owner_epoch: int
    input: InputState
    killed: _containers.RepeatedCompositeFieldContainer[ProcessInfo]
    survivors: _containers.RepeatedCompositeFieldContainer[ProcessInfo]
    has_survivors: bool
    failure: StartFailure
    shortened: bool
    filter_left_running: bool
    name: str
    session: str
    succeeded: bool
    def __init__(self, id: _Optional[str] = ..., instance_id: _Optional[str] = ..., status: _Optional[_Union[Status, str]] = ..., exit: _Optional[_Union[Exit, _Mapping]] = ..., cause: _Optional[_Union[StopCause, str]] = ..., pid: _Optional[int] = ..., command: _Optional[str] = ..., args: _Optional[_Iterable[str]] = ..., cwd: _Optional[str] = ..., user: _Optional[str] = ..., env_names: _Optional[_Iterable[str]] = ..., labels: _Optional[_Mapping[str, str]] = ..., terminal: _Optional[_Union[TerminalSize, _Mapping]] = ..., created_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., finished_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ..., output_bytes: _Optional[int] = ..., retained_from: _Optional[int] = ..., acknowledged: _Optional[int] = ..., exit_cursor: _Optional[int] = ..., truncated: bool = ..., output_left_open: bool = ..., attached: bool = ..., owner_epoch: _Optional[int] = ..., input: _Optional[_Union[InputState, _Mapping]] = ..., killed: _Optional[_Iterable[_Union[ProcessInfo, _Mapping]]] = ..., survivors: _Optional[_Iterable[_Union[ProcessInfo, _Mapping]]] = ..., has_survivors: bool = ..., failure: _Optional[_Union[StartFailure, _Mapping]] = ..., shortened: bool = ..., filter_left_running: bool = ..., name: _Optional[str] = ..., session: _Optional[str] = ..., succeeded: bool = ...) -> None: ...

class Exit(_message.Message):
    __slots__ = ("code", "signal")
    CODE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    code: int
    signal: ExitSignal
    def __init__(self, code: _Optional[int] = ..., signal: _Optional[_Union[ExitSignal, _Mapping]] = ...) -> None: ...

class ExitSignal(_message.Message):
    __slots__ = ("number", "name", "core_dumped")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CORE_DUMPED_FIELD_NUMBER: _ClassVar[int]
    number: int
    name: str
    core_dumped: bool
    def __init__(self, number: _Optional[int] = ..., name: _Optional[str] = ..., core_dumped: bool = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("wall_ms", "user_cpu_ms", "system_cpu_ms", "peak_memory_bytes")
    WALL_MS_FIELD_NUMBER: _ClassVar[int]
    USER_CPU_MS_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_CPU_MS_FIELD_NUMBER: _ClassVar[int]
    PEAK_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    wall_ms: float
    user_cpu_ms: float
    system_cpu_ms: float
    peak_memory_bytes: int
    def __init__(self, wall_ms: _Optional[float] = ..., user_cpu_ms: _Optional[float] = ..., system_cpu_ms: _Optional[float] = ..., peak_memory_bytes: _Optional[int] = ...) -> None: ...

class ProcessInfo(_message.Message):
    __slots__ = ("pid", "name")
    PID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    pid: int
    name: str
    def __init__(self, pid: _Optional[int] = ..., name: _Optional[str] = ...) -> None: ...

class StartFailure(_message.Message):
    __slots__ = ("message", "detail")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    message: str
    detail: _errors_pb2.ErrorDetail
    def __init__(self, message: _Optional[str] = ..., detail: _Optional[_Union[_errors_pb2.ErrorDetail, _Mapping]] = ...) -> None: ...

class TerminalSize(_message.Message):
    __slots__ = ("cols", "rows")
    COLS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    cols: int
    rows: int
    def __init__(self, cols: _Optional[int] = ..., rows: _Optional[int] = ...) -> None: ...

class InputState(_message.Message):
    __slots__ = ("offset", "limit", "ended", "closed")
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    CLOSED_FIELD_NUMBER: _ClassVar[int]
    offset: int
    limit: int
    ended: bool
    closed: bool
    def __init__(self, offset: _Optional[int] = ..., limit: _Optional[int] = ..., ended: bool = ..., closed: bool = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("record", "output", "gap", "exit", "heartbeat", "end", "input")
    RECORD_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    GAP_FIELD_NUMBER: _ClassVar[int]
    EXIT_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    record: Execution
    output: Output
    gap: Gap
    exit: ExitEvent
    heartbeat: Heartbeat
    end: Execution
    input: InputState
    def __init__(self, record: _Optional[_Union[Execution, _Mapping]] = ..., output: _Optional[_Union[Output, _Mapping]] = ..., gap: _Optional[_Union[Gap, _Mapping]] = ..., exit: _Optional[_Union[ExitEvent, _Mapping]] = ..., heartbeat: _Optional[_Union[Heartbeat, _Mapping]] = ..., end: _Optional[_Union[Execution, _Mapping]] = ..., input: _Optional[_Union[InputState, _Mapping]] = ...) -> None: ...

class Output(_message.Message):
    __slots__ = ("stream", "cursor", "data")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    stream: OutputStream
    cursor: int
    data: bytes
    def __init__(self, stream: _Optional[_Union[OutputStream, str]] = ..., cursor: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class Gap(_message.Message):
    __slots__ = ("bytes", "cursor", "size_unknown")
    BYTES_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    SIZE_UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    bytes: int
    cursor: int
    size_unknown: bool
    def __init__(self, bytes: _Optional[int] = ..., cursor: _Optional[int] = ..., size_unknown: bool = ...) -> None: ...

class ExitEvent(_message.Message):
    __slots__ = ("exit", "cursor")
    EXIT_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    exit: Exit
    cursor: int
    def __init__(self, exit: _Optional[_Union[Exit, _Mapping]] = ..., cursor: _Optional[int] = ...) -> None: ...

class Heartbeat(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
