from guestwire.v1 import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FileEventType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FILE_EVENT_TYPE_UNSPECIFIED: _ClassVar[FileEventType]
    FILE_EVENT_TYPE_CREATED: _ClassVar[FileEventType]
    FILE_EVENT_TYPE_MODIFIED: _ClassVar[FileEventType]
    FILE_EVENT_TYPE_REMOVED: _ClassVar[FileEventType]
    FILE_EVENT_TYPE_OVERFLOW: _ClassVar[FileEventType]
FILE_EVENT_TYPE_UNSPECIFIED: FileEventType
FILE_EVENT_TYPE_CREATED: FileEventType
FILE_EVENT_TYPE_MODIFIED: FileEventType
FILE_EVENT_TYPE_REMOVED: FileEventType
FILE_EVENT_TYPE_OVERFLOW: FileEventType

class WatchRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "id", "recursive", "excludes", "cursor", "wait_ms")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    RECURSIVE_FIELD_NUMBER: _ClassVar[int]
    EXCLUDES_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    id: str
    recursive: bool
    excludes: _containers.RepeatedScalarFieldContainer[str]
    cursor: str
    wait_ms: int
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., id: _Optional[str] = ..., recursive: bool = ..., excludes: _Optional[_Iterable[str]] = ..., cursor: _Optional[str] = ..., wait_ms: _Optional[int] = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ("events", "cursor")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[FileEvent]
    cursor: str
    def __init__(self, events: _Optional[_Iterable[_Union[FileEvent, _Mapping]]] = ..., cursor: _Optional[str] = ...) -> None: ...

class FileEvent(_message.Message):
    __slots__ = ("type", "path", "path_bytes", "is_directory", "cursor")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    IS_DIRECTORY_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    type: FileEventType
    path: str
    path_bytes: bytes
    is_directory: bool
    cursor: str
    def __init__(self, type: _Optional[_Union[FileEventType, str]] = ..., path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., is_directory: bool = ..., cursor: _Optional[str] = ...) -> None: ...

class UnwatchRequest(_message.Message):
    __slots__ = ("id", "cursor")
    ID_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    id: str
    cursor: str
    def __init__(self, id: _Optional[str] = ..., cursor: _Optional[str] = ...) -> None: ...

class UnwatchResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
