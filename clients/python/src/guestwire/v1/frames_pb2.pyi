from guestwire.v1 import errors_pb2 as _errors_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FrameType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FRAME_TYPE_UNSPECIFIED: _ClassVar[FrameType]
    FRAME_TYPE_GREETING: _ClassVar[FrameType]
    FRAME_TYPE_OPEN: _ClassVar[FrameType]
    FRAME_TYPE_DATA: _ClassVar[FrameType]
    FRAME_TYPE_END: _ClassVar[FrameType]
    FRAME_TYPE_RESET: _ClassVar[FrameType]
    FRAME_TYPE_CREDIT: _ClassVar[FrameType]
    FRAME_TYPE_PING: _ClassVar[FrameType]
    FRAME_TYPE_PONG: _ClassVar[FrameType]
FRAME_TYPE_UNSPECIFIED: FrameType
FRAME_TYPE_GREETING: FrameType
FRAME_TYPE_OPEN: FrameType
FRAME_TYPE_DATA: FrameType
FRAME_TYPE_END: FrameType
FRAME_TYPE_RESET: FrameType
FRAME_TYPE_CREDIT: FrameType
FRAME_TYPE_PING: FrameType
FRAME_TYPE_PONG: FrameType

class Greeting(_message.Message):
    __slots__ = ("max_calls", "credit", "instance_id", "connection_name")
    MAX_CALLS_FIELD_NUMBER: _ClassVar[int]
    CREDIT_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    CONNECTION_NAME_FIELD_NUMBER: _ClassVar[int]
    max_calls: int
    credit: int
    instance_id: str
    connection_name: bytes
    def __init__(self, max_calls: _Optional[int] = ..., credit: _Optional[int] = ..., instance_id: _Optional[str] = ..., connection_name: _Optional[bytes] = ...) -> None: ...

class Open(_message.Message):
    __slots__ = ("path", "authorization", "credit", "timeout_ms", "history")
    PATH_FIELD_NUMBER: _ClassVar[int]
    AUTHORIZATION_FIELD_NUMBER: _ClassVar[int]
    CREDIT_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    path: str
    authorization: str
    credit: int
    timeout_ms: int
    history: History
    def __init__(self, path: _Optional[str] = ..., authorization: _Optional[str] = ..., credit: _Optional[int] = ..., timeout_ms: _Optional[int] = ..., history: _Optional[_Union[History, _Mapping]] = ...) -> None: ...

class History(_message.Message):
    __slots__ = ("instance_id", "connections")
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    CONNECTIONS_FIELD_NUMBER: _ClassVar[int]
    instance_id: str
    connections: _containers.RepeatedCompositeFieldContainer[KnownConnection]
    def __init__(self, instance_id: _Optional[str] = ..., connections: _Optional[_Iterable[_Union[KnownConnection, _Mapping]]] = ...) -> None: ...

class KnownConnection(_message.Message):
    __slots__ = ("name", "arrived_call")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARRIVED_CALL_FIELD_NUMBER: _ClassVar[int]
    name: bytes
    arrived_call: int
    def __init__(self, name: _Optional[bytes] = ..., arrived_call: _Optional[int] = ...) -> None: ...

class End(_message.Message):
    __slots__ = ("status", "message", "detail")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    status: int
    message: str
    detail: _errors_pb2.ErrorDetail
    def __init__(self, status: _Optional[int] = ..., message: _Optional[str] = ..., detail: _Optional[_Union[_errors_pb2.ErrorDetail, _Mapping]] = ...) -> None: ...
