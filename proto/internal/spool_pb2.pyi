from condorlet.proto import common_pb2 as _common_pb2
from condorlet.proto.internal import files_pb2 as _files_pb2
from condorlet.proto import schedd_pb2 as _schedd_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SpoolPart(_message.Message):
    __slots__ = ("jobs", "files")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    jobs: _schedd_pb2.SubmitPart
    files: _files_pb2.FilePart
    def __init__(self, jobs: _Optional[_Union[_schedd_pb2.SubmitPart, _Mapping]] = ..., files: _Optional[_Union[_files_pb2.FilePart, _Mapping]] = ...) -> None: ...

class SpooledJobs(_message.Message):
    __slots__ = ("jobs",)
    JOBS_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[_common_pb2.JobId]
    def __init__(self, jobs: _Optional[_Iterable[_Union[_common_pb2.JobId, _Mapping]]] = ...) -> None: ...

class OutputPart(_message.Message):
    __slots__ = ("job", "finished", "files", "submitted")
    JOB_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_FIELD_NUMBER: _ClassVar[int]
    job: _common_pb2.JobId
    finished: bool
    files: _files_pb2.FilePart
    submitted: int
    def __init__(self, job: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., finished: _Optional[bool] = ..., files: _Optional[_Union[_files_pb2.FilePart, _Mapping]] = ..., submitted: _Optional[int] = ...) -> None: ...

class LogPlace(_message.Message):
    __slots__ = ("cluster", "log", "position", "checksum")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    cluster: int
    log: str
    position: int
    checksum: int
    def __init__(self, cluster: _Optional[int] = ..., log: _Optional[str] = ..., position: _Optional[int] = ..., checksum: _Optional[int] = ...) -> None: ...

class LogRequest(_message.Message):
    __slots__ = ("logs",)
    LOGS_FIELD_NUMBER: _ClassVar[int]
    logs: _containers.RepeatedCompositeFieldContainer[LogPlace]
    def __init__(self, logs: _Optional[_Iterable[_Union[LogPlace, _Mapping]]] = ...) -> None: ...

class LogPage(_message.Message):
    __slots__ = ("place", "text", "gone", "rewound")
    PLACE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    GONE_FIELD_NUMBER: _ClassVar[int]
    REWOUND_FIELD_NUMBER: _ClassVar[int]
    place: LogPlace
    text: bytes
    gone: bool
    rewound: bool
    def __init__(self, place: _Optional[_Union[LogPlace, _Mapping]] = ..., text: _Optional[bytes] = ..., gone: _Optional[bool] = ..., rewound: _Optional[bool] = ...) -> None: ...
