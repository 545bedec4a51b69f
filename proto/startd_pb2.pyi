from condorlet.proto import common_pb2 as _common_pb2
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class VacateRequest(_message.Message):
    __slots__ = ("slot", "fast")
    SLOT_FIELD_NUMBER: _ClassVar[int]
    FAST_FIELD_NUMBER: _ClassVar[int]
    slot: str
    fast: bool
    def __init__(self, slot: _Optional[str] = ..., fast: _Optional[bool] = ...) -> None: ...

class RetireRequest(_message.Message):
    __slots__ = ("manner",)
    class Manner(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        PEACEFUL: _ClassVar[RetireRequest.Manner]
        GRACEFUL: _ClassVar[RetireRequest.Manner]
        FAST: _ClassVar[RetireRequest.Manner]
    PEACEFUL: RetireRequest.Manner
    GRACEFUL: RetireRequest.Manner
    FAST: RetireRequest.Manner
    MANNER_FIELD_NUMBER: _ClassVar[int]
    manner: RetireRequest.Manner
    def __init__(self, manner: _Optional[_Union[RetireRequest.Manner, str]] = ...) -> None: ...

class DrainRequest(_message.Message):
    __slots__ = ("speed", "resume_on_completion", "reason", "start")
    class Speed(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        GRACEFUL: _ClassVar[DrainRequest.Speed]
        QUICK: _ClassVar[DrainRequest.Speed]
        FAST: _ClassVar[DrainRequest.Speed]
    GRACEFUL: DrainRequest.Speed
    QUICK: DrainRequest.Speed
    FAST: DrainRequest.Speed
    SPEED_FIELD_NUMBER: _ClassVar[int]
    RESUME_ON_COMPLETION_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    speed: DrainRequest.Speed
    resume_on_completion: bool
    reason: str
    start: str
    def __init__(self, speed: _Optional[_Union[DrainRequest.Speed, str]] = ..., resume_on_completion: _Optional[bool] = ..., reason: _Optional[str] = ..., start: _Optional[str] = ...) -> None: ...

class TailRequest(_message.Message):
    __slots__ = ("job", "stdout", "stderr", "file", "offset", "max_bytes")
    JOB_FIELD_NUMBER: _ClassVar[int]
    STDOUT_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    MAX_BYTES_FIELD_NUMBER: _ClassVar[int]
    job: _common_pb2.JobId
    stdout: _common_pb2.Empty
    stderr: _common_pb2.Empty
    file: str
    offset: int
    max_bytes: int
    def __init__(self, job: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., stdout: _Optional[_Union[_common_pb2.Empty, _Mapping]] = ..., stderr: _Optional[_Union[_common_pb2.Empty, _Mapping]] = ..., file: _Optional[str] = ..., offset: _Optional[int] = ..., max_bytes: _Optional[int] = ...) -> None: ...

class TailReply(_message.Message):
    __slots__ = ("data", "next_offset")
    DATA_FIELD_NUMBER: _ClassVar[int]
    NEXT_OFFSET_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    next_offset: int
    def __init__(self, data: _Optional[bytes] = ..., next_offset: _Optional[int] = ...) -> None: ...
