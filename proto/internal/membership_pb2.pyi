from condorlet.proto import common_pb2 as _common_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class CheckInRequest(_message.Message):
    __slots__ = ("version", "address", "starting")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    STARTING_FIELD_NUMBER: _ClassVar[int]
    version: str
    address: str
    starting: bool
    def __init__(self, version: _Optional[str] = ..., address: _Optional[str] = ..., starting: _Optional[bool] = ...) -> None: ...

class CheckInReply(_message.Message):
    __slots__ = ("version", "now", "unreachable", "namesake", "incarnation")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    NOW_FIELD_NUMBER: _ClassVar[int]
    UNREACHABLE_FIELD_NUMBER: _ClassVar[int]
    NAMESAKE_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    version: str
    now: float
    unreachable: str
    namesake: str
    incarnation: int
    def __init__(self, version: _Optional[str] = ..., now: _Optional[float] = ..., unreachable: _Optional[str] = ..., namesake: _Optional[str] = ..., incarnation: _Optional[int] = ...) -> None: ...

class ForgetRequest(_message.Message):
    __slots__ = ("node",)
    NODE_FIELD_NUMBER: _ClassVar[int]
    node: str
    def __init__(self, node: _Optional[str] = ...) -> None: ...
