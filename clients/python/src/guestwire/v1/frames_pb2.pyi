from guestwire.v1 import errors_pb2 as _errors_pb2
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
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
    __slots__ = ("max_calls", "credit")
    MAX_CALLS_FIELD_NUMBER: _ClassVar[int]
    CREDIT_FIELD_NUMBER: _ClassVar[int]
    max_calls: int
    credit: int
    def __init__(self, max_calls: _Optional[int] = ..., credit: _Optional[int] = ...) -> None: ...

class Open(_message.Message):
    __slots__ = ("path", "authorization", "credit", "timeout_ms")
    PATH_FIELD_NUMBER: _ClassVar[int]
    AUTHORIZATION_FIELD_NUMBER: _ClassVar[int]
    CREDIT_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    path: str
    authorization: str
    credit: int
    timeout_ms: int
    def __init__(self, path: _Optional[str] = ..., authorization: _Optional[str] = ..., credit: _Optional[int] = ..., timeout_ms: _Optional[int] = ...) -> None: ...

class End(_message.Message):
    __slots__ = ("status", "message", "detail")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    status: int
    message: str
    detail: _errors_pb2.ErrorDetail
    def __init__(self, status: _Optional[int] = ..., message: _Optional[str] = ..., detail: _Optional[_Union[_errors_pb2.ErrorDetail, _Mapping]] = ...) -> None: ...
