from condorlet.proto import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FollowRequest(_message.Message):
    __slots__ = ("manager", "epoch", "sequence", "clusters", "progress", "alarm", "report")
    MANAGER_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    ALARM_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    manager: _common_pb2.JobId
    epoch: str
    sequence: int
    clusters: _containers.RepeatedScalarFieldContainer[int]
    progress: _common_pb2.Ad
    alarm: float
    report: DagReport
    def __init__(self, manager: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., epoch: _Optional[str] = ..., sequence: _Optional[int] = ..., clusters: _Optional[_Iterable[int]] = ..., progress: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ..., alarm: _Optional[float] = ..., report: _Optional[_Union[DagReport, _Mapping]] = ...) -> None: ...

class FollowReply(_message.Message):
    __slots__ = ("now", "epoch", "sequence", "removed", "jobs", "gone", "unsubmitted", "command")
    NOW_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    GONE_FIELD_NUMBER: _ClassVar[int]
    UNSUBMITTED_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    now: float
    epoch: str
    sequence: int
    removed: bool
    jobs: _containers.RepeatedCompositeFieldContainer[NodeJob]
    gone: _containers.RepeatedScalarFieldContainer[int]
    unsubmitted: _containers.RepeatedScalarFieldContainer[int]
    command: _common_pb2.Ad
    def __init__(self, now: _Optional[float] = ..., epoch: _Optional[str] = ..., sequence: _Optional[int] = ..., removed: _Optional[bool] = ..., jobs: _Optional[_Iterable[_Union[NodeJob, _Mapping]]] = ..., gone: _Optional[_Iterable[int]] = ..., unsubmitted: _Optional[_Iterable[int]] = ..., command: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ...) -> None: ...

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

class DagReport(_message.Message):
    __slots__ = ("serial", "outline", "graph", "nodes")
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    OUTLINE_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    serial: int
    outline: DagOutline
    graph: DagGraph
    nodes: _containers.RepeatedCompositeFieldContainer[DagNode]
    def __init__(self, serial: _Optional[int] = ..., outline: _Optional[_Union[DagOutline, _Mapping]] = ..., graph: _Optional[_Union[DagGraph, _Mapping]] = ..., nodes: _Optional[_Iterable[_Union[DagNode, _Mapping]]] = ...) -> None: ...

class DagOutline(_message.Message):
    __slots__ = ("name", "nodes", "exit_code", "problem", "private")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    PRIVATE_FIELD_NUMBER: _ClassVar[int]
    name: str
    nodes: int
    exit_code: int
    problem: str
    private: str
    def __init__(self, name: _Optional[str] = ..., nodes: _Optional[int] = ..., exit_code: _Optional[int] = ..., problem: _Optional[str] = ..., private: _Optional[str] = ...) -> None: ...

class DagGraph(_message.Message):
    __slots__ = ("is_whole", "dependencies")
    class Dependency(_message.Message):
        __slots__ = ("parents", "children")
        PARENTS_FIELD_NUMBER: _ClassVar[int]
        CHILDREN_FIELD_NUMBER: _ClassVar[int]
        parents: _containers.RepeatedScalarFieldContainer[int]
        children: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, parents: _Optional[_Iterable[int]] = ..., children: _Optional[_Iterable[int]] = ...) -> None: ...
    IS_WHOLE_FIELD_NUMBER: _ClassVar[int]
    DEPENDENCIES_FIELD_NUMBER: _ClassVar[int]
    is_whole: bool
    dependencies: _containers.RepeatedCompositeFieldContainer[DagGraph.Dependency]
    def __init__(self, is_whole: _Optional[bool] = ..., dependencies: _Optional[_Iterable[_Union[DagGraph.Dependency, _Mapping]]] = ...) -> None: ...

class DagNode(_message.Message):
    __slots__ = ("position", "name", "kind", "steps")
    POSITION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    position: int
    name: str
    kind: str
    steps: _containers.RepeatedCompositeFieldContainer[DagStep]
    def __init__(self, position: _Optional[int] = ..., name: _Optional[str] = ..., kind: _Optional[str] = ..., steps: _Optional[_Iterable[_Union[DagStep, _Mapping]]] = ...) -> None: ...

class DagStep(_message.Message):
    __slots__ = ("time", "stage", "why", "private", "retry", "cluster", "jobs", "job_return")
    TIME_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    WHY_FIELD_NUMBER: _ClassVar[int]
    PRIVATE_FIELD_NUMBER: _ClassVar[int]
    RETRY_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    JOB_RETURN_FIELD_NUMBER: _ClassVar[int]
    time: float
    stage: str
    why: str
    private: str
    retry: int
    cluster: int
    jobs: int
    job_return: int
    def __init__(self, time: _Optional[float] = ..., stage: _Optional[str] = ..., why: _Optional[str] = ..., private: _Optional[str] = ..., retry: _Optional[int] = ..., cluster: _Optional[int] = ..., jobs: _Optional[int] = ..., job_return: _Optional[int] = ...) -> None: ...

class DagQuery(_message.Message):
    __slots__ = ("cluster", "node")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    cluster: int
    node: str
    def __init__(self, cluster: _Optional[int] = ..., node: _Optional[str] = ...) -> None: ...
