from condorlet.proto import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FollowRequest(_message.Message):
    __slots__ = ("manager", "epoch", "sequence", "clusters", "progress", "alarm")
    MANAGER_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    ALARM_FIELD_NUMBER: _ClassVar[int]
    manager: _common_pb2.JobId
    epoch: str
    sequence: int
    clusters: _containers.RepeatedScalarFieldContainer[int]
    progress: _common_pb2.Ad
    alarm: float
    def __init__(self, manager: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., epoch: _Optional[str] = ..., sequence: _Optional[int] = ..., clusters: _Optional[_Iterable[int]] = ..., progress: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ..., alarm: _Optional[float] = ...) -> None: ...

class FollowReply(_message.Message):
    __slots__ = ("now", "epoch", "sequence", "removed", "jobs", "gone", "unsubmitted")
    NOW_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    GONE_FIELD_NUMBER: _ClassVar[int]
    UNSUBMITTED_FIELD_NUMBER: _ClassVar[int]
    now: float
    epoch: str
    sequence: int
    removed: bool
    jobs: _containers.RepeatedCompositeFieldContainer[NodeJob]
    gone: _containers.RepeatedScalarFieldContainer[int]
    unsubmitted: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, now: _Optional[float] = ..., epoch: _Optional[str] = ..., sequence: _Optional[int] = ..., removed: _Optional[bool] = ..., jobs: _Optional[_Iterable[_Union[NodeJob, _Mapping]]] = ..., gone: _Optional[_Iterable[int]] = ..., unsubmitted: _Optional[_Iterable[int]] = ...) -> None: ...

class NodeJob(_message.Message):
    __slots__ = ("job", "status", "result", "holds", "runs", "reason", "is_provisioned")
    JOB_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    IS_PROVISIONED_FIELD_NUMBER: _ClassVar[int]
    job: _common_pb2.JobId
    status: int
    result: int
    holds: int
    runs: int
    reason: str
    is_provisioned: bool
    def __init__(self, job: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., status: _Optional[int] = ..., result: _Optional[int] = ..., holds: _Optional[int] = ..., runs: _Optional[int] = ..., reason: _Optional[str] = ..., is_provisioned: _Optional[bool] = ...) -> None: ...
