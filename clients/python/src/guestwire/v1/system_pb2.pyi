import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from guestwire.v1 import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TreeTracking(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TREE_TRACKING_UNSPECIFIED: _ClassVar[TreeTracking]
    TREE_TRACKING_PROC: _ClassVar[TreeTracking]
    TREE_TRACKING_CGROUP: _ClassVar[TreeTracking]
TREE_TRACKING_UNSPECIFIED: TreeTracking
TREE_TRACKING_PROC: TreeTracking
TREE_TRACKING_CGROUP: TreeTracking

class InfoRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class InfoResponse(_message.Message):
    __slots__ = ("name", "version", "protocol_revision", "instance_id", "capabilities", "limits", "tree_tracking", "defaults", "kernel_release", "machine", "first_instance_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_REVISION_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    TREE_TRACKING_FIELD_NUMBER: _ClassVar[int]
    DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    KERNEL_RELEASE_FIELD_NUMBER: _ClassVar[int]
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    FIRST_INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    protocol_revision: int
    instance_id: str
    capabilities: _containers.RepeatedScalarFieldContainer[str]
    limits: Limits
    tree_tracking: TreeTracking
    defaults: Defaults
    kernel_release: str
    machine: str
    first_instance_id: str
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., protocol_revision: _Optional[int] = ..., instance_id: _Optional[str] = ..., capabilities: _Optional[_Iterable[str]] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., tree_tracking: _Optional[_Union[TreeTracking, str]] = ..., defaults: _Optional[_Union[Defaults, _Mapping]] = ..., kernel_release: _Optional[str] = ..., machine: _Optional[str] = ..., first_instance_id: _Optional[str] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ("max_args", "max_arg_bytes", "max_args_total_bytes", "max_env_vars", "max_env_var_bytes", "max_env_total_bytes", "max_labels", "max_label_bytes", "max_script_bytes", "max_exec_stdin_bytes", "exec_output_bytes", "max_exec_output_bytes", "window_bytes", "retain_bytes", "max_retain_bytes", "max_running", "max_finished", "memory_budget_bytes", "exec_timeout_ms", "max_timeout_ms", "kill_grace_ms", "max_kill_grace_ms", "abandon_after_ms", "id_memory_ms", "heartbeat_ms", "silence_ms", "max_wait_ms", "max_message_bytes", "max_connections", "max_streams", "max_uploads", "upload_idle_ms", "max_tunnels", "detached_retain_bytes", "max_sessions", "max_session_bytes", "max_watches", "watch_idle_ms")
    MAX_ARGS_FIELD_NUMBER: _ClassVar[int]
    MAX_ARG_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_ARGS_TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_ENV_VARS_FIELD_NUMBER: _ClassVar[int]
    MAX_ENV_VAR_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_ENV_TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_LABELS_FIELD_NUMBER: _ClassVar[int]
    MAX_LABEL_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_SCRIPT_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_EXEC_STDIN_BYTES_FIELD_NUMBER: _ClassVar[int]
    EXEC_OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_EXEC_OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    WINDOW_BYTES_FIELD_NUMBER: _ClassVar[int]
    RETAIN_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_RETAIN_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_RUNNING_FIELD_NUMBER: _ClassVar[int]
    MAX_FINISHED_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BUDGET_BYTES_FIELD_NUMBER: _ClassVar[int]
    EXEC_TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    MAX_TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    KILL_GRACE_MS_FIELD_NUMBER: _ClassVar[int]
    MAX_KILL_GRACE_MS_FIELD_NUMBER: _ClassVar[int]
    ABANDON_AFTER_MS_FIELD_NUMBER: _ClassVar[int]
    ID_MEMORY_MS_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_MS_FIELD_NUMBER: _ClassVar[int]
    SILENCE_MS_FIELD_NUMBER: _ClassVar[int]
    MAX_WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    MAX_MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_CONNECTIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_STREAMS_FIELD_NUMBER: _ClassVar[int]
    MAX_UPLOADS_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_IDLE_MS_FIELD_NUMBER: _ClassVar[int]
    MAX_TUNNELS_FIELD_NUMBER: _ClassVar[int]
    DETACHED_RETAIN_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_SESSIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_SESSION_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_WATCHES_FIELD_NUMBER: _ClassVar[int]
    WATCH_IDLE_MS_FIELD_NUMBER: _ClassVar[int]
    max_args: int
    max_arg_bytes: int
    max_args_total_bytes: int
    max_env_vars: int
    max_env_var_bytes: int
    max_env_total_bytes: int
    max_labels: int
    max_label_bytes: int
    max_script_bytes: int
    max_exec_stdin_bytes: int
    exec_output_bytes: int
    max_exec_output_bytes: int
    window_bytes: int
    retain_bytes: int
    max_retain_bytes: int
    max_running: int
    max_finished: int
    memory_budget_bytes: int
    exec_timeout_ms: int
    max_timeout_ms: int
    kill_grace_ms: int
    max_kill_grace_ms: int
    abandon_after_ms: int
    id_memory_ms: int
    heartbeat_ms: int
    silence_ms: int
    max_wait_ms: int
    max_message_bytes: int
    max_connections: int
    max_streams: int
    max_uploads: int
    upload_idle_ms: int
    max_tunnels: int
    detached_retain_bytes: int
    max_sessions: int
    max_session_bytes: int
    max_watches: int
    watch_idle_ms: int
    def __init__(self, max_args: _Optional[int] = ..., max_arg_bytes: _Optional[int] = ..., max_args_total_bytes: _Optional[int] = ..., max_env_vars: _Optional[int] = ..., max_env_var_bytes: _Optional[int] = ..., max_env_total_bytes: _Optional[int] = ..., max_labels: _Optional[int] = ..., max_label_bytes: _Optional[int] = ..., max_script_bytes: _Optional[int] = ..., max_exec_stdin_bytes: _Optional[int] = ..., exec_output_bytes: _Optional[int] = ..., max_exec_output_bytes: _Optional[int] = ..., window_bytes: _Optional[int] = ..., retain_bytes: _Optional[int] = ..., max_retain_bytes: _Optional[int] = ..., max_running: _Optional[int] = ..., max_finished: _Optional[int] = ..., memory_budget_bytes: _Optional[int] = ..., exec_timeout_ms: _Optional[int] = ..., max_timeout_ms: _Optional[int] = ..., kill_grace_ms: _Optional[int] = ..., max_kill_grace_ms: _Optional[int] = ..., abandon_after_ms: _Optional[int] = ..., id_memory_ms: _Optional[int] = ..., heartbeat_ms: _Optional[int] = ..., silence_ms: _Optional[int] = ..., max_wait_ms: _Optional[int] = ..., max_message_bytes: _Optional[int] = ..., max_connections: _Optional[int] = ..., max_streams: _Optional[int] = ..., max_uploads: _Optional[int] = ..., upload_idle_ms: _Optional[int] = ..., max_tunnels: _Optional[int] = ..., detached_retain_bytes: _Optional[int] = ..., max_sessions: _Optional[int] = ..., max_session_bytes: _Optional[int] = ..., max_watches: _Optional[int] = ..., watch_idle_ms: _Optional[int] = ...) -> None: ...

class Defaults(_message.Message):
    __slots__ = ("env_names", "user", "workspace", "expires_at")
    ENV_NAMES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    WORKSPACE_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    env_names: _containers.RepeatedScalarFieldContainer[str]
    user: str
    workspace: str
    expires_at: _timestamp_pb2.Timestamp
    def __init__(self, env_names: _Optional[_Iterable[str]] = ..., user: _Optional[str] = ..., workspace: _Optional[str] = ..., expires_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class SetDefaultsRequest(_message.Message):
    __slots__ = ("env", "unset_env", "user", "workspace", "expires_at", "expires_in_ms", "never_expires")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ENV_FIELD_NUMBER: _ClassVar[int]
    UNSET_ENV_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    WORKSPACE_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_IN_MS_FIELD_NUMBER: _ClassVar[int]
    NEVER_EXPIRES_FIELD_NUMBER: _ClassVar[int]
    env: _containers.ScalarMap[str, str]
    unset_env: _containers.RepeatedScalarFieldContainer[str]
    user: str
    workspace: str
    expires_at: _timestamp_pb2.Timestamp
    expires_in_ms: int
    never_expires: bool
    def __init__(self, env: _Optional[_Mapping[str, str]] = ..., unset_env: _Optional[_Iterable[str]] = ..., user: _Optional[str] = ..., workspace: _Optional[str] = ..., expires_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., expires_in_ms: _Optional[int] = ..., never_expires: bool = ...) -> None: ...

class SetDefaultsResponse(_message.Message):
    __slots__ = ("defaults",)
    DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    defaults: Defaults
    def __init__(self, defaults: _Optional[_Union[Defaults, _Mapping]] = ...) -> None: ...

class RestoredRequest(_message.Message):
    __slots__ = ("clock", "token", "defaults", "entropy")
    CLOCK_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    ENTROPY_FIELD_NUMBER: _ClassVar[int]
    clock: _timestamp_pb2.Timestamp
    token: str
    defaults: SetDefaultsRequest
    entropy: bytes
    def __init__(self, clock: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., token: _Optional[str] = ..., defaults: _Optional[_Union[SetDefaultsRequest, _Mapping]] = ..., entropy: _Optional[bytes] = ...) -> None: ...

class RestoredResponse(_message.Message):
    __slots__ = ("instance_id",)
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    instance_id: str
    def __init__(self, instance_id: _Optional[str] = ...) -> None: ...

class ShutdownRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ShutdownResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StatsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StatsResponse(_message.Message):
    __slots__ = ("time", "uptime_ms", "memory", "cpu", "load1", "load5", "load15", "oom_kills", "disks", "agent")
    TIME_FIELD_NUMBER: _ClassVar[int]
    UPTIME_MS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    CPU_FIELD_NUMBER: _ClassVar[int]
    LOAD1_FIELD_NUMBER: _ClassVar[int]
    LOAD5_FIELD_NUMBER: _ClassVar[int]
    LOAD15_FIELD_NUMBER: _ClassVar[int]
    OOM_KILLS_FIELD_NUMBER: _ClassVar[int]
    DISKS_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    time: _timestamp_pb2.Timestamp
    uptime_ms: int
    memory: MemoryStats
    cpu: CpuStats
    load1: float
    load5: float
    load15: float
    oom_kills: int
    disks: _containers.RepeatedCompositeFieldContainer[DiskStats]
    agent: AgentStats
    def __init__(self, time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., uptime_ms: _Optional[int] = ..., memory: _Optional[_Union[MemoryStats, _Mapping]] = ..., cpu: _Optional[_Union[CpuStats, _Mapping]] = ..., load1: _Optional[float] = ..., load5: _Optional[float] = ..., load15: _Optional[float] = ..., oom_kills: _Optional[int] = ..., disks: _Optional[_Iterable[_Union[DiskStats, _Mapping]]] = ..., agent: _Optional[_Union[AgentStats, _Mapping]] = ...) -> None: ...

class MemoryStats(_message.Message):
    __slots__ = ("total_bytes", "available_bytes", "free_bytes", "cached_bytes", "swap_total_bytes", "swap_free_bytes")
    TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    AVAILABLE_BYTES_FIELD_NUMBER: _ClassVar[int]
    FREE_BYTES_FIELD_NUMBER: _ClassVar[int]
    CACHED_BYTES_FIELD_NUMBER: _ClassVar[int]
    SWAP_TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    SWAP_FREE_BYTES_FIELD_NUMBER: _ClassVar[int]
    total_bytes: int
    available_bytes: int
    free_bytes: int
    cached_bytes: int
    swap_total_bytes: int
    swap_free_bytes: int
    def __init__(self, total_bytes: _Optional[int] = ..., available_bytes: _Optional[int] = ..., free_bytes: _Optional[int] = ..., cached_bytes: _Optional[int] = ..., swap_total_bytes: _Optional[int] = ..., swap_free_bytes: _Optional[int] = ...) -> None: ...

class CpuStats(_message.Message):
    __slots__ = ("count", "ticks_per_second", "user_ticks", "nice_ticks", "system_ticks", "idle_ticks", "iowait_ticks", "interrupt_ticks", "steal_ticks")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    TICKS_PER_SECOND_FIELD_NUMBER: _ClassVar[int]
    USER_TICKS_FIELD_NUMBER: _ClassVar[int]
    NICE_TICKS_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_TICKS_FIELD_NUMBER: _ClassVar[int]
    IDLE_TICKS_FIELD_NUMBER: _ClassVar[int]
    IOWAIT_TICKS_FIELD_NUMBER: _ClassVar[int]
    INTERRUPT_TICKS_FIELD_NUMBER: _ClassVar[int]
    STEAL_TICKS_FIELD_NUMBER: _ClassVar[int]
    count: int
    ticks_per_second: int
    user_ticks: int
    nice_ticks: int
    system_ticks: int
    idle_ticks: int
    iowait_ticks: int
    interrupt_ticks: int
    steal_ticks: int
    def __init__(self, count: _Optional[int] = ..., ticks_per_second: _Optional[int] = ..., user_ticks: _Optional[int] = ..., nice_ticks: _Optional[int] = ..., system_ticks: _Optional[int] = ..., idle_ticks: _Optional[int] = ..., iowait_ticks: _Optional[int] = ..., interrupt_ticks: _Optional[int] = ..., steal_ticks: _Optional[int] = ...) -> None: ...

class DiskStats(_message.Message):
    __slots__ = ("path", "type", "total_bytes", "used_bytes", "available_bytes", "total_inodes", "free_inodes", "workspace")
    PATH_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    USED_BYTES_FIELD_NUMBER: _ClassVar[int]
    AVAILABLE_BYTES_FIELD_NUMBER: _ClassVar[int]
    TOTAL_INODES_FIELD_NUMBER: _ClassVar[int]
    FREE_INODES_FIELD_NUMBER: _ClassVar[int]
    WORKSPACE_FIELD_NUMBER: _ClassVar[int]
    path: str
    type: str
    total_bytes: int
    used_bytes: int
    available_bytes: int
    total_inodes: int
    free_inodes: int
    workspace: bool
    def __init__(self, path: _Optional[str] = ..., type: _Optional[str] = ..., total_bytes: _Optional[int] = ..., used_bytes: _Optional[int] = ..., available_bytes: _Optional[int] = ..., total_inodes: _Optional[int] = ..., free_inodes: _Optional[int] = ..., workspace: bool = ...) -> None: ...

class AgentStats(_message.Message):
    __slots__ = ("uptime_ms", "resident_bytes", "budget_used_bytes", "running", "finished", "connections", "uploads", "tunnels", "pid", "restarts")
    UPTIME_MS_FIELD_NUMBER: _ClassVar[int]
    RESIDENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    BUDGET_USED_BYTES_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    CONNECTIONS_FIELD_NUMBER: _ClassVar[int]
    UPLOADS_FIELD_NUMBER: _ClassVar[int]
    TUNNELS_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    RESTARTS_FIELD_NUMBER: _ClassVar[int]
    uptime_ms: int
    resident_bytes: int
    budget_used_bytes: int
    running: int
    finished: int
    connections: int
    uploads: int
    tunnels: int
    pid: int
    restarts: int
    def __init__(self, uptime_ms: _Optional[int] = ..., resident_bytes: _Optional[int] = ..., budget_used_bytes: _Optional[int] = ..., running: _Optional[int] = ..., finished: _Optional[int] = ..., connections: _Optional[int] = ..., uploads: _Optional[int] = ..., tunnels: _Optional[int] = ..., pid: _Optional[int] = ..., restarts: _Optional[int] = ...) -> None: ...
