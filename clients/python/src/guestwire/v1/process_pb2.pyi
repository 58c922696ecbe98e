from guestwire.v1 import execution_pb2 as _execution_pb2
from guestwire.v1 import options_pb2 as _options_pb2
from guestwire.v1 import tunnel_pb2 as _tunnel_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Overflow(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OVERFLOW_UNSPECIFIED: _ClassVar[Overflow]
    OVERFLOW_STOP: _ClassVar[Overflow]
    OVERFLOW_TRUNCATE: _ClassVar[Overflow]

class AfterExit(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    AFTER_EXIT_UNSPECIFIED: _ClassVar[AfterExit]
    AFTER_EXIT_LEAVE: _ClassVar[AfterExit]
    AFTER_EXIT_FOLLOW: _ClassVar[AfterExit]
    AFTER_EXIT_KILL: _ClassVar[AfterExit]

class AckMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ACK_MODE_UNSPECIFIED: _ClassVar[AckMode]
    ACK_MODE_AUTO: _ClassVar[AckMode]
    ACK_MODE_MANUAL: _ClassVar[AckMode]

class SignalScope(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SIGNAL_SCOPE_UNSPECIFIED: _ClassVar[SignalScope]
    SIGNAL_SCOPE_PROCESS: _ClassVar[SignalScope]
    SIGNAL_SCOPE_PROCESS_GROUP: _ClassVar[SignalScope]
    SIGNAL_SCOPE_TREE: _ClassVar[SignalScope]
OVERFLOW_UNSPECIFIED: Overflow
OVERFLOW_STOP: Overflow
OVERFLOW_TRUNCATE: Overflow
AFTER_EXIT_UNSPECIFIED: AfterExit
AFTER_EXIT_LEAVE: AfterExit
AFTER_EXIT_FOLLOW: AfterExit
AFTER_EXIT_KILL: AfterExit
ACK_MODE_UNSPECIFIED: AckMode
ACK_MODE_AUTO: AckMode
ACK_MODE_MANUAL: AckMode
SIGNAL_SCOPE_UNSPECIFIED: SignalScope
SIGNAL_SCOPE_PROCESS: SignalScope
SIGNAL_SCOPE_PROCESS_GROUP: SignalScope
SIGNAL_SCOPE_TREE: SignalScope

class ExecRequest(_message.Message):
    __slots__ = ("command", "args", "cwd", "env", "user", "script", "script_args", "id", "instance_id", "required_capabilities", "labels", "timeout_ms", "kill_grace_ms", "after_exit", "merge_stderr", "limits", "abandon_after_ms", "never_abandon", "command_bytes", "args_bytes", "cwd_bytes", "generated_id", "will_confirm", "shell_text", "no_timeout", "name", "session", "stdin", "max_output_bytes", "on_overflow")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    CWD_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    SCRIPT_FIELD_NUMBER: _ClassVar[int]
    SCRIPT_ARGS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    REQUIRED_CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    KILL_GRACE_MS_FIELD_NUMBER: _ClassVar[int]
    AFTER_EXIT_FIELD_NUMBER: _ClassVar[int]
    MERGE_STDERR_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    ABANDON_AFTER_MS_FIELD_NUMBER: _ClassVar[int]
    NEVER_ABANDON_FIELD_NUMBER: _ClassVar[int]
    COMMAND_BYTES_FIELD_NUMBER: _ClassVar[int]
    ARGS_BYTES_FIELD_NUMBER: _ClassVar[int]
    CWD_BYTES_FIELD_NUMBER: _ClassVar[int]
    GENERATED_ID_FIELD_NUMBER: _ClassVar[int]
    WILL_CONFIRM_FIELD_NUMBER: _ClassVar[int]
    SHELL_TEXT_FIELD_NUMBER: _ClassVar[int]
    NO_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    STDIN_FIELD_NUMBER: _ClassVar[int]
    MAX_OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    ON_OVERFLOW_FIELD_NUMBER: _ClassVar[int]
    command: str
    args: _containers.RepeatedScalarFieldContainer[str]
    cwd: str
    env: _containers.ScalarMap[str, str]
    user: str
    script: bytes
    script_args: _containers.RepeatedScalarFieldContainer[str]
    id: str
    instance_id: str
    required_capabilities: _containers.RepeatedScalarFieldContainer[str]
    labels: _containers.ScalarMap[str, str]
    timeout_ms: int
    kill_grace_ms: int
    after_exit: AfterExit
    merge_stderr: bool
    limits: ResourceLimits
    abandon_after_ms: int
    never_abandon: bool
    command_bytes: bytes
    args_bytes: _containers.RepeatedScalarFieldContainer[bytes]
    cwd_bytes: bytes
    generated_id: bool
    will_confirm: bool
    shell_text: bool
    no_timeout: bool
    name: str
    session: SessionLine
    stdin: bytes
    max_output_bytes: int
    on_overflow: Overflow
    def __init__(self, command: _Optional[str] = ..., args: _Optional[_Iterable[str]] = ..., cwd: _Optional[str] = ..., env: _Optional[_Mapping[str, str]] = ..., user: _Optional[str] = ..., script: _Optional[bytes] = ..., script_args: _Optional[_Iterable[str]] = ..., id: _Optional[str] = ..., instance_id: _Optional[str] = ..., required_capabilities: _Optional[_Iterable[str]] = ..., labels: _Optional[_Mapping[str, str]] = ..., timeout_ms: _Optional[int] = ..., kill_grace_ms: _Optional[int] = ..., after_exit: _Optional[_Union[AfterExit, str]] = ..., merge_stderr: bool = ..., limits: _Optional[_Union[ResourceLimits, _Mapping]] = ..., abandon_after_ms: _Optional[int] = ..., never_abandon: bool = ..., command_bytes: _Optional[bytes] = ..., args_bytes: _Optional[_Iterable[bytes]] = ..., cwd_bytes: _Optional[bytes] = ..., generated_id: bool = ..., will_confirm: bool = ..., shell_text: bool = ..., no_timeout: bool = ..., name: _Optional[str] = ..., session: _Optional[_Union[SessionLine, _Mapping]] = ..., stdin: _Optional[bytes] = ..., max_output_bytes: _Optional[int] = ..., on_overflow: _Optional[_Union[Overflow, str]] = ...) -> None: ...

class SessionLine(_message.Message):
    __slots__ = ("name", "line", "background")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_FIELD_NUMBER: _ClassVar[int]
    name: str
    line: bytes
    background: bool
    def __init__(self, name: _Optional[str] = ..., line: _Optional[bytes] = ..., background: bool = ...) -> None: ...

class ExecResponse(_message.Message):
    __slots__ = ("record", "stdout", "stderr", "stdout_cut", "stderr_cut")
    RECORD_FIELD_NUMBER: _ClassVar[int]
    STDOUT_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    STDOUT_CUT_FIELD_NUMBER: _ClassVar[int]
    STDERR_CUT_FIELD_NUMBER: _ClassVar[int]
    record: _execution_pb2.Execution
    stdout: bytes
    stderr: bytes
    stdout_cut: Cut
    stderr_cut: Cut
    def __init__(self, record: _Optional[_Union[_execution_pb2.Execution, _Mapping]] = ..., stdout: _Optional[bytes] = ..., stderr: _Optional[bytes] = ..., stdout_cut: _Optional[_Union[Cut, _Mapping]] = ..., stderr_cut: _Optional[_Union[Cut, _Mapping]] = ...) -> None: ...

class Cut(_message.Message):
    __slots__ = ("offset", "bytes")
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    offset: int
    bytes: int
    def __init__(self, offset: _Optional[int] = ..., bytes: _Optional[int] = ...) -> None: ...

class ResourceLimits(_message.Message):
    __slots__ = ("memory_bytes", "pids", "cpus", "rlimits")
    class RlimitsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Rlimit
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Rlimit, _Mapping]] = ...) -> None: ...
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    PIDS_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    RLIMITS_FIELD_NUMBER: _ClassVar[int]
    memory_bytes: int
    pids: int
    cpus: float
    rlimits: _containers.MessageMap[str, Rlimit]
    def __init__(self, memory_bytes: _Optional[int] = ..., pids: _Optional[int] = ..., cpus: _Optional[float] = ..., rlimits: _Optional[_Mapping[str, Rlimit]] = ...) -> None: ...

class Rlimit(_message.Message):
    __slots__ = ("soft", "hard")
    SOFT_FIELD_NUMBER: _ClassVar[int]
    HARD_FIELD_NUMBER: _ClassVar[int]
    soft: int
    hard: int
    def __init__(self, soft: _Optional[int] = ..., hard: _Optional[int] = ...) -> None: ...

class SpawnRequest(_message.Message):
    __slots__ = ("command", "args", "cwd", "env", "user", "script", "script_args", "id", "instance_id", "required_capabilities", "labels", "timeout_ms", "kill_grace_ms", "after_exit", "merge_stderr", "limits", "abandon_after_ms", "never_abandon", "command_bytes", "args_bytes", "cwd_bytes", "generated_id", "will_confirm", "shell_text", "no_timeout", "name", "session", "open_stdin", "owner_key", "retain_bytes", "terminal")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    CWD_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    SCRIPT_FIELD_NUMBER: _ClassVar[int]
    SCRIPT_ARGS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    REQUIRED_CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    KILL_GRACE_MS_FIELD_NUMBER: _ClassVar[int]
    AFTER_EXIT_FIELD_NUMBER: _ClassVar[int]
    MERGE_STDERR_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    ABANDON_AFTER_MS_FIELD_NUMBER: _ClassVar[int]
    NEVER_ABANDON_FIELD_NUMBER: _ClassVar[int]
    COMMAND_BYTES_FIELD_NUMBER: _ClassVar[int]
    ARGS_BYTES_FIELD_NUMBER: _ClassVar[int]
    CWD_BYTES_FIELD_NUMBER: _ClassVar[int]
    GENERATED_ID_FIELD_NUMBER: _ClassVar[int]
    WILL_CONFIRM_FIELD_NUMBER: _ClassVar[int]
    SHELL_TEXT_FIELD_NUMBER: _ClassVar[int]
    NO_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    OPEN_STDIN_FIELD_NUMBER: _ClassVar[int]
    OWNER_KEY_FIELD_NUMBER: _ClassVar[int]
    RETAIN_BYTES_FIELD_NUMBER: _ClassVar[int]
    TERMINAL_FIELD_NUMBER: _ClassVar[int]
    command: str
    args: _containers.RepeatedScalarFieldContainer[str]
    cwd: str
    env: _containers.ScalarMap[str, str]
    user: str
    script: bytes
    script_args: _containers.RepeatedScalarFieldContainer[str]
    id: str
    instance_id: str
    required_capabilities: _containers.RepeatedScalarFieldContainer[str]
    labels: _containers.ScalarMap[str, str]
    timeout_ms: int
    kill_grace_ms: int
    after_exit: AfterExit
    merge_stderr: bool
    limits: ResourceLimits
    abandon_after_ms: int
    never_abandon: bool
    command_bytes: bytes
    args_bytes: _containers.RepeatedScalarFieldContainer[bytes]
    cwd_bytes: bytes
    generated_id: bool
    will_confirm: bool
    shell_text: bool
    no_timeout: bool
    name: str
    session: SessionLine
    open_stdin: bool
    owner_key: str
    retain_bytes: int
    terminal: Terminal
    def __init__(self, command: _Optional[str] = ..., args: _Optional[_Iterable[str]] = ..., cwd: _Optional[str] = ..., env: _Optional[_Mapping[str, str]] = ..., user: _Optional[str] = ..., script: _Optional[bytes] = ..., script_args: _Optional[_Iterable[str]] = ..., id: _Optional[str] = ..., instance_id: _Optional[str] = ..., required_capabilities: _Optional[_Iterable[str]] = ..., labels: _Optional[_Mapping[str, str]] = ..., timeout_ms: _Optional[int] = ..., kill_grace_ms: _Optional[int] = ..., after_exit: _Optional[_Union[AfterExit, str]] = ..., merge_stderr: bool = ..., limits: _Optional[_Union[ResourceLimits, _Mapping]] = ..., abandon_after_ms: _Optional[int] = ..., never_abandon: bool = ..., command_bytes: _Optional[bytes] = ..., args_bytes: _Optional[_Iterable[bytes]] = ..., cwd_bytes: _Optional[bytes] = ..., generated_id: bool = ..., will_confirm: bool = ..., shell_text: bool = ..., no_timeout: bool = ..., name: _Optional[str] = ..., session: _Optional[_Union[SessionLine, _Mapping]] = ..., open_stdin: bool = ..., owner_key: _Optional[str] = ..., retain_bytes: _Optional[int] = ..., terminal: _Optional[_Union[Terminal, _Mapping]] = ...) -> None: ...

class Terminal(_message.Message):
    __slots__ = ("cols", "rows", "term")
    COLS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    TERM_FIELD_NUMBER: _ClassVar[int]
    cols: int
    rows: int
    term: str
    def __init__(self, cols: _Optional[int] = ..., rows: _Optional[int] = ..., term: _Optional[str] = ...) -> None: ...

class SpawnResponse(_message.Message):
    __slots__ = ("record",)
    RECORD_FIELD_NUMBER: _ClassVar[int]
    record: _execution_pb2.Execution
    def __init__(self, record: _Optional[_Union[_execution_pb2.Execution, _Mapping]] = ...) -> None: ...

class StreamRequest(_message.Message):
    __slots__ = ("id", "start", "instance_id", "cursor", "owner_key", "owner_epoch", "takeover", "ack_mode", "resumes", "received_tail")
    ID_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    OWNER_KEY_FIELD_NUMBER: _ClassVar[int]
    OWNER_EPOCH_FIELD_NUMBER: _ClassVar[int]
    TAKEOVER_FIELD_NUMBER: _ClassVar[int]
    ACK_MODE_FIELD_NUMBER: _ClassVar[int]
    RESUMES_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_TAIL_FIELD_NUMBER: _ClassVar[int]
    id: str
    start: SpawnRequest
    instance_id: str
    cursor: int
    owner_key: str
    owner_epoch: int
    takeover: bool
    ack_mode: AckMode
    resumes: bool
    received_tail: ReceivedTail
    def __init__(self, id: _Optional[str] = ..., start: _Optional[_Union[SpawnRequest, _Mapping]] = ..., instance_id: _Optional[str] = ..., cursor: _Optional[int] = ..., owner_key: _Optional[str] = ..., owner_epoch: _Optional[int] = ..., takeover: bool = ..., ack_mode: _Optional[_Union[AckMode, str]] = ..., resumes: bool = ..., received_tail: _Optional[_Union[ReceivedTail, _Mapping]] = ...) -> None: ...

class ReceivedTail(_message.Message):
    __slots__ = ("bytes", "fnv1a")
    BYTES_FIELD_NUMBER: _ClassVar[int]
    FNV1A_FIELD_NUMBER: _ClassVar[int]
    bytes: int
    fnv1a: int
    def __init__(self, bytes: _Optional[int] = ..., fnv1a: _Optional[int] = ...) -> None: ...

class AttachRequest(_message.Message):
    __slots__ = ("open", "input", "ack", "resize")
    OPEN_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    ACK_FIELD_NUMBER: _ClassVar[int]
    RESIZE_FIELD_NUMBER: _ClassVar[int]
    open: StreamRequest
    input: WriteInputRequest
    ack: AckRequest
    resize: ResizeRequest
    def __init__(self, open: _Optional[_Union[StreamRequest, _Mapping]] = ..., input: _Optional[_Union[WriteInputRequest, _Mapping]] = ..., ack: _Optional[_Union[AckRequest, _Mapping]] = ..., resize: _Optional[_Union[ResizeRequest, _Mapping]] = ...) -> None: ...

class ReadOutputRequest(_message.Message):
    __slots__ = ("id", "instance_id", "cursor", "max_bytes", "wait_ms", "owner_key", "owner_epoch")
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    MAX_BYTES_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    OWNER_KEY_FIELD_NUMBER: _ClassVar[int]
    OWNER_EPOCH_FIELD_NUMBER: _ClassVar[int]
    id: str
    instance_id: str
    cursor: int
    max_bytes: int
    wait_ms: int
    owner_key: str
    owner_epoch: int
    def __init__(self, id: _Optional[str] = ..., instance_id: _Optional[str] = ..., cursor: _Optional[int] = ..., max_bytes: _Optional[int] = ..., wait_ms: _Optional[int] = ..., owner_key: _Optional[str] = ..., owner_epoch: _Optional[int] = ...) -> None: ...

class ReadOutputResponse(_message.Message):
    __slots__ = ("gap", "output", "cursor", "done", "record")
    GAP_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    gap: _execution_pb2.Gap
    output: _containers.RepeatedCompositeFieldContainer[_execution_pb2.Output]
    cursor: int
    done: bool
    record: _execution_pb2.Execution
    def __init__(self, gap: _Optional[_Union[_execution_pb2.Gap, _Mapping]] = ..., output: _Optional[_Iterable[_Union[_execution_pb2.Output, _Mapping]]] = ..., cursor: _Optional[int] = ..., done: bool = ..., record: _Optional[_Union[_execution_pb2.Execution, _Mapping]] = ...) -> None: ...

class WriteInputRequest(_message.Message):
    __slots__ = ("id", "instance_id", "owner_key", "owner_epoch", "offset", "data", "eof", "hang_up", "wait_ms")
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_KEY_FIELD_NUMBER: _ClassVar[int]
    OWNER_EPOCH_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    EOF_FIELD_NUMBER: _ClassVar[int]
    HANG_UP_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    id: str
    instance_id: str
    owner_key: str
    owner_epoch: int
    offset: int
    data: bytes
    eof: bool
    hang_up: bool
    wait_ms: int
    def __init__(self, id: _Optional[str] = ..., instance_id: _Optional[str] = ..., owner_key: _Optional[str] = ..., owner_epoch: _Optional[int] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ..., eof: bool = ..., hang_up: bool = ..., wait_ms: _Optional[int] = ...) -> None: ...

class WriteInputResponse(_message.Message):
    __slots__ = ("input",)
    INPUT_FIELD_NUMBER: _ClassVar[int]
    input: _execution_pb2.InputState
    def __init__(self, input: _Optional[_Union[_execution_pb2.InputState, _Mapping]] = ...) -> None: ...

class AckRequest(_message.Message):
    __slots__ = ("id", "instance_id", "owner_key", "owner_epoch", "cursor", "detach")
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_KEY_FIELD_NUMBER: _ClassVar[int]
    OWNER_EPOCH_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    DETACH_FIELD_NUMBER: _ClassVar[int]
    id: str
    instance_id: str
    owner_key: str
    owner_epoch: int
    cursor: int
    detach: bool
    def __init__(self, id: _Optional[str] = ..., instance_id: _Optional[str] = ..., owner_key: _Optional[str] = ..., owner_epoch: _Optional[int] = ..., cursor: _Optional[int] = ..., detach: bool = ...) -> None: ...

class AckResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ResizeRequest(_message.Message):
    __slots__ = ("id", "instance_id", "owner_key", "owner_epoch", "cols", "rows")
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_KEY_FIELD_NUMBER: _ClassVar[int]
    OWNER_EPOCH_FIELD_NUMBER: _ClassVar[int]
    COLS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    id: str
    instance_id: str
    owner_key: str
    owner_epoch: int
    cols: int
    rows: int
    def __init__(self, id: _Optional[str] = ..., instance_id: _Optional[str] = ..., owner_key: _Optional[str] = ..., owner_epoch: _Optional[int] = ..., cols: _Optional[int] = ..., rows: _Optional[int] = ...) -> None: ...

class ResizeResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetScreenRequest(_message.Message):
    __slots__ = ("id", "instance_id", "owner_key", "owner_epoch", "cols", "rows", "scrollback_lines")
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_KEY_FIELD_NUMBER: _ClassVar[int]
    OWNER_EPOCH_FIELD_NUMBER: _ClassVar[int]
    COLS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    SCROLLBACK_LINES_FIELD_NUMBER: _ClassVar[int]
    id: str
    instance_id: str
    owner_key: str
    owner_epoch: int
    cols: int
    rows: int
    scrollback_lines: int
    def __init__(self, id: _Optional[str] = ..., instance_id: _Optional[str] = ..., owner_key: _Optional[str] = ..., owner_epoch: _Optional[int] = ..., cols: _Optional[int] = ..., rows: _Optional[int] = ..., scrollback_lines: _Optional[int] = ...) -> None: ...

class GetScreenResponse(_message.Message):
    __slots__ = ("drawing", "cols", "rows", "cursor")
    DRAWING_FIELD_NUMBER: _ClassVar[int]
    COLS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    drawing: bytes
    cols: int
    rows: int
    cursor: int
    def __init__(self, drawing: _Optional[bytes] = ..., cols: _Optional[int] = ..., rows: _Optional[int] = ..., cursor: _Optional[int] = ...) -> None: ...

class SignalRequest(_message.Message):
    __slots__ = ("id", "instance_id", "name", "number", "scope", "request_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    instance_id: str
    name: str
    number: int
    scope: SignalScope
    request_id: str
    def __init__(self, id: _Optional[str] = ..., instance_id: _Optional[str] = ..., name: _Optional[str] = ..., number: _Optional[int] = ..., scope: _Optional[_Union[SignalScope, str]] = ..., request_id: _Optional[str] = ...) -> None: ...

class SignalResponse(_message.Message):
    __slots__ = ("delivered",)
    DELIVERED_FIELD_NUMBER: _ClassVar[int]
    delivered: bool
    def __init__(self, delivered: bool = ...) -> None: ...

class CancelRequest(_message.Message):
    __slots__ = ("id", "kill_grace_ms", "no_wait", "instance_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    KILL_GRACE_MS_FIELD_NUMBER: _ClassVar[int]
    NO_WAIT_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    kill_grace_ms: int
    no_wait: bool
    instance_id: str
    def __init__(self, id: _Optional[str] = ..., kill_grace_ms: _Optional[int] = ..., no_wait: bool = ..., instance_id: _Optional[str] = ...) -> None: ...

class CancelResponse(_message.Message):
    __slots__ = ("record",)
    RECORD_FIELD_NUMBER: _ClassVar[int]
    record: _execution_pb2.Execution
    def __init__(self, record: _Optional[_Union[_execution_pb2.Execution, _Mapping]] = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("id", "instance_id", "or_name")
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    OR_NAME_FIELD_NUMBER: _ClassVar[int]
    id: str
    instance_id: str
    or_name: bool
    def __init__(self, id: _Optional[str] = ..., instance_id: _Optional[str] = ..., or_name: bool = ...) -> None: ...

class GetResponse(_message.Message):
    __slots__ = ("record",)
    RECORD_FIELD_NUMBER: _ClassVar[int]
    record: _execution_pb2.Execution
    def __init__(self, record: _Optional[_Union[_execution_pb2.Execution, _Mapping]] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("statuses", "labels", "page_size", "page_token")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    STATUSES_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    statuses: _containers.RepeatedScalarFieldContainer[_execution_pb2.Status]
    labels: _containers.ScalarMap[str, str]
    page_size: int
    page_token: str
    def __init__(self, statuses: _Optional[_Iterable[_Union[_execution_pb2.Status, str]]] = ..., labels: _Optional[_Mapping[str, str]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("records", "next_page_token")
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    records: _containers.RepeatedCompositeFieldContainer[_execution_pb2.Execution]
    next_page_token: str
    def __init__(self, records: _Optional[_Iterable[_Union[_execution_pb2.Execution, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class WaitRequest(_message.Message):
    __slots__ = ("id", "instance_id", "wait_ms", "until_exit")
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    UNTIL_EXIT_FIELD_NUMBER: _ClassVar[int]
    id: str
    instance_id: str
    wait_ms: int
    until_exit: bool
    def __init__(self, id: _Optional[str] = ..., instance_id: _Optional[str] = ..., wait_ms: _Optional[int] = ..., until_exit: bool = ...) -> None: ...

class WaitResponse(_message.Message):
    __slots__ = ("record",)
    RECORD_FIELD_NUMBER: _ClassVar[int]
    record: _execution_pb2.Execution
    def __init__(self, record: _Optional[_Union[_execution_pb2.Execution, _Mapping]] = ...) -> None: ...

class WaitUntilReadyRequest(_message.Message):
    __slots__ = ("id", "instance_id", "wait_ms", "port", "socket_path", "address", "text", "pattern", "cursor")
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    SOCKET_PATH_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    PATTERN_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    id: str
    instance_id: str
    wait_ms: int
    port: int
    socket_path: str
    address: _tunnel_pb2.GuestAddress
    text: str
    pattern: str
    cursor: int
    def __init__(self, id: _Optional[str] = ..., instance_id: _Optional[str] = ..., wait_ms: _Optional[int] = ..., port: _Optional[int] = ..., socket_path: _Optional[str] = ..., address: _Optional[_Union[_tunnel_pb2.GuestAddress, _Mapping]] = ..., text: _Optional[str] = ..., pattern: _Optional[str] = ..., cursor: _Optional[int] = ...) -> None: ...

class WaitUntilReadyResponse(_message.Message):
    __slots__ = ("ready", "ended", "line", "cursor", "record", "last_output", "unsearched_bytes")
    READY_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    LAST_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    UNSEARCHED_BYTES_FIELD_NUMBER: _ClassVar[int]
    ready: bool
    ended: bool
    line: str
    cursor: int
    record: _execution_pb2.Execution
    last_output: bytes
    unsearched_bytes: int
    def __init__(self, ready: bool = ..., ended: bool = ..., line: _Optional[str] = ..., cursor: _Optional[int] = ..., record: _Optional[_Union[_execution_pb2.Execution, _Mapping]] = ..., last_output: _Optional[bytes] = ..., unsearched_bytes: _Optional[int] = ...) -> None: ...

class ReleaseRequest(_message.Message):
    __slots__ = ("id", "instance_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    instance_id: str
    def __init__(self, id: _Optional[str] = ..., instance_id: _Optional[str] = ...) -> None: ...

class ReleaseResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ConfirmRequest(_message.Message):
    __slots__ = ("ids",)
    IDS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ids: _Optional[_Iterable[str]] = ...) -> None: ...

class ConfirmResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
