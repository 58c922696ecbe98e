from google.protobuf import descriptor_pb2 as _descriptor_pb2
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from typing import ClassVar as _ClassVar

DESCRIPTOR: _descriptor.FileDescriptor

class Repeat(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REPEAT_UNSPECIFIED: _ClassVar[Repeat]
    REPEAT_SAFE: _ClassVar[Repeat]
    REPEAT_WITH_KEY: _ClassVar[Repeat]
    REPEAT_NEVER: _ClassVar[Repeat]
REPEAT_UNSPECIFIED: Repeat
REPEAT_SAFE: Repeat
REPEAT_WITH_KEY: Repeat
REPEAT_NEVER: Repeat
CAPABILITY_FIELD_NUMBER: _ClassVar[int]
capability: _descriptor.FieldDescriptor
REPEAT_FIELD_NUMBER: _ClassVar[int]
repeat: _descriptor.FieldDescriptor
REPEAT_KEY_FIELD_NUMBER: _ClassVar[int]
repeat_key: _descriptor.FieldDescriptor
