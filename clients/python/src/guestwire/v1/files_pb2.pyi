import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from guestwire.v1 import errors_pb2 as _errors_pb2
from guestwire.v1 import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FileType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FILE_TYPE_UNSPECIFIED: _ClassVar[FileType]
    FILE_TYPE_FILE: _ClassVar[FileType]
    FILE_TYPE_DIRECTORY: _ClassVar[FileType]
    FILE_TYPE_SYMLINK: _ClassVar[FileType]
    FILE_TYPE_FIFO: _ClassVar[FileType]
    FILE_TYPE_SOCKET: _ClassVar[FileType]
    FILE_TYPE_CHARACTER_DEVICE: _ClassVar[FileType]
    FILE_TYPE_BLOCK_DEVICE: _ClassVar[FileType]
FILE_TYPE_UNSPECIFIED: FileType
FILE_TYPE_FILE: FileType
FILE_TYPE_DIRECTORY: FileType
FILE_TYPE_SYMLINK: FileType
FILE_TYPE_FIFO: FileType
FILE_TYPE_SOCKET: FileType
FILE_TYPE_CHARACTER_DEVICE: FileType
FILE_TYPE_BLOCK_DEVICE: FileType

class FileInfo(_message.Message):
    __slots__ = ("name", "name_bytes", "type", "size", "mode", "uid", "gid", "modified_at", "link_target", "link_target_bytes", "sparse")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAME_BYTES_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    GID_FIELD_NUMBER: _ClassVar[int]
    MODIFIED_AT_FIELD_NUMBER: _ClassVar[int]
    LINK_TARGET_FIELD_NUMBER: _ClassVar[int]
    LINK_TARGET_BYTES_FIELD_NUMBER: _ClassVar[int]
    SPARSE_FIELD_NUMBER: _ClassVar[int]
    name: str
    name_bytes: bytes
    type: FileType
    size: int
    mode: int
    uid: int
    gid: int
    modified_at: _timestamp_pb2.Timestamp
    link_target: str
    link_target_bytes: bytes
    sparse: bool
    def __init__(self, name: _Optional[str] = ..., name_bytes: _Optional[bytes] = ..., type: _Optional[_Union[FileType, str]] = ..., size: _Optional[int] = ..., mode: _Optional[int] = ..., uid: _Optional[int] = ..., gid: _Optional[int] = ..., modified_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., link_target: _Optional[str] = ..., link_target_bytes: _Optional[bytes] = ..., sparse: bool = ...) -> None: ...

class StatRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "no_follow", "with_home")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    NO_FOLLOW_FIELD_NUMBER: _ClassVar[int]
    WITH_HOME_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    no_follow: bool
    with_home: bool
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., no_follow: bool = ..., with_home: bool = ...) -> None: ...

class StatResponse(_message.Message):
    __slots__ = ("file", "home", "version")
    FILE_FIELD_NUMBER: _ClassVar[int]
    HOME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    file: FileInfo
    home: str
    version: str
    def __init__(self, file: _Optional[_Union[FileInfo, _Mapping]] = ..., home: _Optional[str] = ..., version: _Optional[str] = ...) -> None: ...

class ListDirectoryRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "page_size", "page_token")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    page_size: int
    page_token: str
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListDirectoryResponse(_message.Message):
    __slots__ = ("entries", "next_page_token")
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[FileInfo]
    next_page_token: str
    def __init__(self, entries: _Optional[_Iterable[_Union[FileInfo, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ReadRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "offset", "length", "version", "checkpoint")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    offset: int
    length: int
    version: str
    checkpoint: str
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., offset: _Optional[int] = ..., length: _Optional[int] = ..., version: _Optional[str] = ..., checkpoint: _Optional[str] = ...) -> None: ...

class ReadResponse(_message.Message):
    __slots__ = ("data", "eof", "file", "version", "checkpoint")
    DATA_FIELD_NUMBER: _ClassVar[int]
    EOF_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    eof: bool
    file: FileInfo
    version: str
    checkpoint: str
    def __init__(self, data: _Optional[bytes] = ..., eof: bool = ..., file: _Optional[_Union[FileInfo, _Mapping]] = ..., version: _Optional[str] = ..., checkpoint: _Optional[str] = ...) -> None: ...

class WriteRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "id", "data", "offset", "more", "mode", "create_parents", "exclusive", "modified_at", "sync", "instance_id", "keep_mode", "force", "sparse", "if_version", "append")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    CREATE_PARENTS_FIELD_NUMBER: _ClassVar[int]
    EXCLUSIVE_FIELD_NUMBER: _ClassVar[int]
    MODIFIED_AT_FIELD_NUMBER: _ClassVar[int]
    SYNC_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    KEEP_MODE_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    SPARSE_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    APPEND_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    id: str
    data: bytes
    offset: int
    more: bool
    mode: int
    create_parents: bool
    exclusive: bool
    modified_at: _timestamp_pb2.Timestamp
    sync: bool
    instance_id: str
    keep_mode: bool
    force: bool
    sparse: bool
    if_version: str
    append: bool
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., id: _Optional[str] = ..., data: _Optional[bytes] = ..., offset: _Optional[int] = ..., more: bool = ..., mode: _Optional[int] = ..., create_parents: bool = ..., exclusive: bool = ..., modified_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., sync: bool = ..., instance_id: _Optional[str] = ..., keep_mode: bool = ..., force: bool = ..., sparse: bool = ..., if_version: _Optional[str] = ..., append: bool = ...) -> None: ...

class WriteResponse(_message.Message):
    __slots__ = ("file", "version")
    FILE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    file: FileInfo
    version: str
    def __init__(self, file: _Optional[_Union[FileInfo, _Mapping]] = ..., version: _Optional[str] = ...) -> None: ...

class AbortWriteRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class AbortWriteResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class MakeDirectoryRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "id", "mode", "create_parents", "instance_id")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    CREATE_PARENTS_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    id: str
    mode: int
    create_parents: bool
    instance_id: str
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., id: _Optional[str] = ..., mode: _Optional[int] = ..., create_parents: bool = ..., instance_id: _Optional[str] = ...) -> None: ...

class MakeDirectoryResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class MakeSymlinkRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "id", "target", "target_bytes", "modified_at", "instance_id")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    TARGET_BYTES_FIELD_NUMBER: _ClassVar[int]
    MODIFIED_AT_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    id: str
    target: str
    target_bytes: bytes
    modified_at: _timestamp_pb2.Timestamp
    instance_id: str
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., id: _Optional[str] = ..., target: _Optional[str] = ..., target_bytes: _Optional[bytes] = ..., modified_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., instance_id: _Optional[str] = ...) -> None: ...

class MakeSymlinkResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SetAttributesRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "id", "mode", "modified_at", "instance_id")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    MODIFIED_AT_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    id: str
    mode: int
    modified_at: _timestamp_pb2.Timestamp
    instance_id: str
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., id: _Optional[str] = ..., mode: _Optional[int] = ..., modified_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., instance_id: _Optional[str] = ...) -> None: ...

class SetAttributesResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class MoveRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "id", "destination", "destination_bytes", "exclusive", "instance_id")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    DESTINATION_FIELD_NUMBER: _ClassVar[int]
    DESTINATION_BYTES_FIELD_NUMBER: _ClassVar[int]
    EXCLUSIVE_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    id: str
    destination: str
    destination_bytes: bytes
    exclusive: bool
    instance_id: str
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., id: _Optional[str] = ..., destination: _Optional[str] = ..., destination_bytes: _Optional[bytes] = ..., exclusive: bool = ..., instance_id: _Optional[str] = ...) -> None: ...

class MoveResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RemoveRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "id", "recursive", "ignore_missing", "instance_id")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    RECURSIVE_FIELD_NUMBER: _ClassVar[int]
    IGNORE_MISSING_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    id: str
    recursive: bool
    ignore_missing: bool
    instance_id: str
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., id: _Optional[str] = ..., recursive: bool = ..., ignore_missing: bool = ..., instance_id: _Optional[str] = ...) -> None: ...

class RemoveResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class BatchRequest(_message.Message):
    __slots__ = ("calls", "instance_id")
    CALLS_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    calls: _containers.RepeatedCompositeFieldContainer[BatchCall]
    instance_id: str
    def __init__(self, calls: _Optional[_Iterable[_Union[BatchCall, _Mapping]]] = ..., instance_id: _Optional[str] = ...) -> None: ...

class BatchCall(_message.Message):
    __slots__ = ("read", "list_directory", "write", "make_directory", "make_symlink", "set_attributes", "remove")
    READ_FIELD_NUMBER: _ClassVar[int]
    LIST_DIRECTORY_FIELD_NUMBER: _ClassVar[int]
    WRITE_FIELD_NUMBER: _ClassVar[int]
    MAKE_DIRECTORY_FIELD_NUMBER: _ClassVar[int]
    MAKE_SYMLINK_FIELD_NUMBER: _ClassVar[int]
    SET_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    REMOVE_FIELD_NUMBER: _ClassVar[int]
    read: ReadRequest
    list_directory: ListDirectoryRequest
    write: WriteRequest
    make_directory: MakeDirectoryRequest
    make_symlink: MakeSymlinkRequest
    set_attributes: SetAttributesRequest
    remove: RemoveRequest
    def __init__(self, read: _Optional[_Union[ReadRequest, _Mapping]] = ..., list_directory: _Optional[_Union[ListDirectoryRequest, _Mapping]] = ..., write: _Optional[_Union[WriteRequest, _Mapping]] = ..., make_directory: _Optional[_Union[MakeDirectoryRequest, _Mapping]] = ..., make_symlink: _Optional[_Union[MakeSymlinkRequest, _Mapping]] = ..., set_attributes: _Optional[_Union[SetAttributesRequest, _Mapping]] = ..., remove: _Optional[_Union[RemoveRequest, _Mapping]] = ...) -> None: ...

class BatchResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[BatchResult]
    def __init__(self, results: _Optional[_Iterable[_Union[BatchResult, _Mapping]]] = ...) -> None: ...

class BatchResult(_message.Message):
    __slots__ = ("read", "list_directory", "failure")
    READ_FIELD_NUMBER: _ClassVar[int]
    LIST_DIRECTORY_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    read: ReadResponse
    list_directory: ListDirectoryResponse
    failure: BatchFailure
    def __init__(self, read: _Optional[_Union[ReadResponse, _Mapping]] = ..., list_directory: _Optional[_Union[ListDirectoryResponse, _Mapping]] = ..., failure: _Optional[_Union[BatchFailure, _Mapping]] = ...) -> None: ...

class BatchFailure(_message.Message):
    __slots__ = ("message", "detail")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    message: str
    detail: _errors_pb2.ErrorDetail
    def __init__(self, message: _Optional[str] = ..., detail: _Optional[_Union[_errors_pb2.ErrorDetail, _Mapping]] = ...) -> None: ...

class FindRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "globs", "excludes", "depth", "type", "page_size", "page_token", "expand")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    GLOBS_FIELD_NUMBER: _ClassVar[int]
    EXCLUDES_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    EXPAND_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    globs: _containers.RepeatedScalarFieldContainer[str]
    excludes: _containers.RepeatedScalarFieldContainer[str]
    depth: int
    type: FileType
    page_size: int
    page_token: str
    expand: bool
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., globs: _Optional[_Iterable[str]] = ..., excludes: _Optional[_Iterable[str]] = ..., depth: _Optional[int] = ..., type: _Optional[_Union[FileType, str]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., expand: bool = ...) -> None: ...

class FindResponse(_message.Message):
    __slots__ = ("entries", "next_page_token")
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[FoundFile]
    next_page_token: str
    def __init__(self, entries: _Optional[_Iterable[_Union[FoundFile, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class FoundFile(_message.Message):
    __slots__ = ("path", "path_bytes", "file", "errno")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    ERRNO_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    file: FileInfo
    errno: str
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., file: _Optional[_Union[FileInfo, _Mapping]] = ..., errno: _Optional[str] = ...) -> None: ...

class RealPathRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ...) -> None: ...

class RealPathResponse(_message.Message):
    __slots__ = ("path", "path_bytes")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ...) -> None: ...

class EditRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "id", "instance_id", "old", "new", "all", "if_version")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    ALL_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    id: str
    instance_id: str
    old: bytes
    new: bytes
    all: bool
    if_version: str
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., id: _Optional[str] = ..., instance_id: _Optional[str] = ..., old: _Optional[bytes] = ..., new: _Optional[bytes] = ..., all: bool = ..., if_version: _Optional[str] = ...) -> None: ...

class EditResponse(_message.Message):
    __slots__ = ("file", "version", "replaced")
    FILE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    REPLACED_FIELD_NUMBER: _ClassVar[int]
    file: FileInfo
    version: str
    replaced: int
    def __init__(self, file: _Optional[_Union[FileInfo, _Mapping]] = ..., version: _Optional[str] = ..., replaced: _Optional[int] = ...) -> None: ...
