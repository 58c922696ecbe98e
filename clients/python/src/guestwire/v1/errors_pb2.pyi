from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ErrorCode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ERROR_CODE_UNSPECIFIED: _ClassVar[ErrorCode]
    ERROR_CODE_INVALID_ARGUMENT: _ClassVar[ErrorCode]
    ERROR_CODE_INVALID_STATE: _ClassVar[ErrorCode]
    ERROR_CODE_START_FAILED: _ClassVar[ErrorCode]
    ERROR_CODE_IO_FAILED: _ClassVar[ErrorCode]
    ERROR_CODE_QUOTA_EXCEEDED: _ClassVar[ErrorCode]
    ERROR_CODE_TIMED_OUT: _ClassVar[ErrorCode]
    ERROR_CODE_ABORTED: _ClassVar[ErrorCode]
    ERROR_CODE_INTERRUPTED: _ClassVar[ErrorCode]
    ERROR_CODE_NOT_FOUND: _ClassVar[ErrorCode]
    ERROR_CODE_ALREADY_EXISTS: _ClassVar[ErrorCode]
    ERROR_CODE_ALREADY_ATTACHED: _ClassVar[ErrorCode]
    ERROR_CODE_EXPIRED: _ClassVar[ErrorCode]
    ERROR_CODE_DISABLED: _ClassVar[ErrorCode]
    ERROR_CODE_UNSUPPORTED: _ClassVar[ErrorCode]
    ERROR_CODE_UNAUTHENTICATED: _ClassVar[ErrorCode]
    ERROR_CODE_PERMISSION_DENIED: _ClassVar[ErrorCode]
    ERROR_CODE_UNAVAILABLE: _ClassVar[ErrorCode]
    ERROR_CODE_PROTOCOL_ERROR: _ClassVar[ErrorCode]
    ERROR_CODE_INTERNAL: _ClassVar[ErrorCode]

class Started(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STARTED_UNSPECIFIED: _ClassVar[Started]
    STARTED_NO: _ClassVar[Started]
    STARTED_YES: _ClassVar[Started]
    STARTED_UNKNOWN: _ClassVar[Started]

class StartStep(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    START_STEP_UNSPECIFIED: _ClassVar[StartStep]
    START_STEP_PROGRAM: _ClassVar[StartStep]
    START_STEP_CWD: _ClassVar[StartStep]
    START_STEP_USER: _ClassVar[StartStep]
    START_STEP_LIMITS: _ClassVar[StartStep]
    START_STEP_TERMINAL: _ClassVar[StartStep]
ERROR_CODE_UNSPECIFIED: ErrorCode
ERROR_CODE_INVALID_ARGUMENT: ErrorCode
ERROR_CODE_INVALID_STATE: ErrorCode
ERROR_CODE_START_FAILED: ErrorCode
ERROR_CODE_IO_FAILED: ErrorCode
ERROR_CODE_QUOTA_EXCEEDED: ErrorCode
ERROR_CODE_TIMED_OUT: ErrorCode
ERROR_CODE_ABORTED: ErrorCode
ERROR_CODE_INTERRUPTED: ErrorCode
ERROR_CODE_NOT_FOUND: ErrorCode
ERROR_CODE_ALREADY_EXISTS: ErrorCode
ERROR_CODE_ALREADY_ATTACHED: ErrorCode
ERROR_CODE_EXPIRED: ErrorCode
ERROR_CODE_DISABLED: ErrorCode
ERROR_CODE_UNSUPPORTED: ErrorCode
ERROR_CODE_UNAUTHENTICATED: ErrorCode
ERROR_CODE_PERMISSION_DENIED: ErrorCode
ERROR_CODE_UNAVAILABLE: ErrorCode
ERROR_CODE_PROTOCOL_ERROR: ErrorCode
ERROR_CODE_INTERNAL: ErrorCode
STARTED_UNSPECIFIED: Started
STARTED_NO: Started
STARTED_YES: Started
STARTED_UNKNOWN: Started
START_STEP_UNSPECIFIED: StartStep
START_STEP_PROGRAM: StartStep
START_STEP_CWD: StartStep
START_STEP_USER: StartStep
START_STEP_LIMITS: StartStep
START_STEP_TERMINAL: StartStep

class ErrorDetail(_message.Message):
    __slots__ = ("code", "execution_id", "started", "field", "limit", "limit_value", "step", "errno", "path", "capability")
    CODE_FIELD_NUMBER: _ClassVar[int]
    EXECUTION_ID_FIELD_NUMBER: _ClassVar[int]
    STARTED_FIELD_NUMBER: _ClassVar[int]
    FIELD_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    LIMIT_VALUE_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    ERRNO_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    CAPABILITY_FIELD_NUMBER: _ClassVar[int]
    code: ErrorCode
    execution_id: str
    started: Started
    field: str
    limit: str
    limit_value: int
    step: StartStep
    errno: str
    path: str
    capability: str
    def __init__(self, code: _Optional[_Union[ErrorCode, str]] = ..., execution_id: _Optional[str] = ..., started: _Optional[_Union[Started, str]] = ..., field: _Optional[str] = ..., limit: _Optional[str] = ..., limit_value: _Optional[int] = ..., step: _Optional[_Union[StartStep, str]] = ..., errno: _Optional[str] = ..., path: _Optional[str] = ..., capability: _Optional[str] = ...) -> None: ...
