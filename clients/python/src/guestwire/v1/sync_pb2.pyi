from guestwire.v1 import files_pb2 as _files_pb2
from guestwire.v1 import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ScanRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "directories", "after", "with_rules")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    DIRECTORIES_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    WITH_RULES_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    directories: _containers.RepeatedScalarFieldContainer[bytes]
    after: bytes
    with_rules: bool
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., directories: _Optional[_Iterable[bytes]] = ..., after: _Optional[bytes] = ..., with_rules: bool = ...) -> None: ...

class ScanResponse(_message.Message):
    __slots__ = ("directories", "more", "parents")
    DIRECTORIES_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    PARENTS_FIELD_NUMBER: _ClassVar[int]
    directories: _containers.RepeatedCompositeFieldContainer[ScannedDirectory]
    more: bool
    parents: _containers.RepeatedCompositeFieldContainer[ScannedParent]
    def __init__(self, directories: _Optional[_Iterable[_Union[ScannedDirectory, _Mapping]]] = ..., more: bool = ..., parents: _Optional[_Iterable[_Union[ScannedParent, _Mapping]]] = ...) -> None: ...

class ScannedDirectory(_message.Message):
    __slots__ = ("names", "statuses", "link_targets", "rules", "is_repository", "failure")
    NAMES_FIELD_NUMBER: _ClassVar[int]
    STATUSES_FIELD_NUMBER: _ClassVar[int]
    LINK_TARGETS_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    IS_REPOSITORY_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    names: bytes
    statuses: bytes
    link_targets: _containers.RepeatedScalarFieldContainer[bytes]
    rules: bytes
    is_repository: bool
    failure: _files_pb2.BatchFailure
    def __init__(self, names: _Optional[bytes] = ..., statuses: _Optional[bytes] = ..., link_targets: _Optional[_Iterable[bytes]] = ..., rules: _Optional[bytes] = ..., is_repository: bool = ..., failure: _Optional[_Union[_files_pb2.BatchFailure, _Mapping]] = ...) -> None: ...

class ScannedParent(_message.Message):
    __slots__ = ("rules", "child")
    RULES_FIELD_NUMBER: _ClassVar[int]
    CHILD_FIELD_NUMBER: _ClassVar[int]
    rules: bytes
    child: bytes
    def __init__(self, rules: _Optional[bytes] = ..., child: _Optional[bytes] = ...) -> None: ...

class ChecksumRequest(_message.Message):
    __slots__ = ("path", "path_bytes", "user", "files")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    path: str
    path_bytes: bytes
    user: str
    files: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, path: _Optional[str] = ..., path_bytes: _Optional[bytes] = ..., user: _Optional[str] = ..., files: _Optional[_Iterable[bytes]] = ...) -> None: ...

class ChecksumResponse(_message.Message):
    __slots__ = ("digests",)
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    digests: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, digests: _Optional[_Iterable[bytes]] = ...) -> None: ...
