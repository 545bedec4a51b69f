from condorlet.proto import common_pb2 as _common_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AnalyzeRequest(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: _common_pb2.JobId
    def __init__(self, job: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ...) -> None: ...

class Analysis(_message.Message):
    __slots__ = ("hopeless", "summary")
    HOPELESS_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    hopeless: bool
    summary: str
    def __init__(self, hopeless: _Optional[bool] = ..., summary: _Optional[str] = ...) -> None: ...
