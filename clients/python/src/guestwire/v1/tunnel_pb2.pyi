from guestwire.v1 import options_pb2 as _options_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GuestAddress(_message.Message):
    __slots__ = ("host", "port")
    HOST_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    host: str
    port: int
    def __init__(self, host: _Optional[str] = ..., port: _Optional[int] = ...) -> None: ...

class DialRequest(_message.Message):
    __slots__ = ("data", "eof", "port", "socket_path", "address", "accept")
    DATA_FIELD_NUMBER: _ClassVar[int]
    EOF_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    SOCKET_PATH_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    ACCEPT_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    eof: bool
    port: int
    socket_path: str
    address: GuestAddress
    accept: str
    def __init__(self, data: _Optional[bytes] = ..., eof: bool = ..., port: _Optional[int] = ..., socket_path: _Optional[str] = ..., address: _Optional[_Union[GuestAddress, _Mapping]] = ..., accept: _Optional[str] = ...) -> None: ...

class DialResponse(_message.Message):
    __slots__ = ("data", "eof")
    DATA_FIELD_NUMBER: _ClassVar[int]
    EOF_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    eof: bool
    def __init__(self, data: _Optional[bytes] = ..., eof: bool = ...) -> None: ...

class WaitForPortRequest(_message.Message):
    __slots__ = ("port", "socket_path", "wait_ms", "address")
    PORT_FIELD_NUMBER: _ClassVar[int]
    SOCKET_PATH_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    port: int
    socket_path: str
    wait_ms: int
    address: GuestAddress
    def __init__(self, port: _Optional[int] = ..., socket_path: _Optional[str] = ..., wait_ms: _Optional[int] = ..., address: _Optional[_Union[GuestAddress, _Mapping]] = ...) -> None: ...

class WaitForPortResponse(_message.Message):
    __slots__ = ("listening",)
    LISTENING_FIELD_NUMBER: _ClassVar[int]
    listening: bool
    def __init__(self, listening: bool = ...) -> None: ...

class ListenRequest(_message.Message):
    __slots__ = ("id", "port", "socket_path", "user")
    ID_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    SOCKET_PATH_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    id: str
    port: int
    socket_path: str
    user: str
    def __init__(self, id: _Optional[str] = ..., port: _Optional[int] = ..., socket_path: _Optional[str] = ..., user: _Optional[str] = ...) -> None: ...

class ListenResponse(_message.Message):
    __slots__ = ("port", "socket_path", "connection")
    PORT_FIELD_NUMBER: _ClassVar[int]
    SOCKET_PATH_FIELD_NUMBER: _ClassVar[int]
    CONNECTION_FIELD_NUMBER: _ClassVar[int]
    port: int
    socket_path: str
    connection: str
    def __init__(self, port: _Optional[int] = ..., socket_path: _Optional[str] = ..., connection: _Optional[str] = ...) -> None: ...

class CloseListenerRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class CloseListenerResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
