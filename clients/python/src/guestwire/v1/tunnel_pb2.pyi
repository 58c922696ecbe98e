from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class DialRequest(_message.Message):
    __slots__ = ("data", "eof", "port", "socket_path")
    DATA_FIELD_NUMBER: _ClassVar[int]
    EOF_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    SOCKET_PATH_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    eof: bool
    port: int
    socket_path: str
    def __init__(self, data: _Optional[bytes] = ..., eof: bool = ..., port: _Optional[int] = ..., socket_path: _Optional[str] = ...) -> None: ...

class DialResponse(_message.Message):
    __slots__ = ("data", "eof")
    DATA_FIELD_NUMBER: _ClassVar[int]
    EOF_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    eof: bool
    def __init__(self, data: _Optional[bytes] = ..., eof: bool = ...) -> None: ...

class WaitForPortRequest(_message.Message):
    __slots__ = ("port", "socket_path", "wait_ms")
    PORT_FIELD_NUMBER: _ClassVar[int]
    SOCKET_PATH_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    port: int
    socket_path: str
    wait_ms: int
    def __init__(self, port: _Optional[int] = ..., socket_path: _Optional[str] = ..., wait_ms: _Optional[int] = ...) -> None: ...

class WaitForPortResponse(_message.Message):
    __slots__ = ("listening",)
    LISTENING_FIELD_NUMBER: _ClassVar[int]
    listening: bool
    def __init__(self, listening: bool = ...) -> None: ...
