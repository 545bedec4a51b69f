from condorlet.proto import claims_pb2 as _claims_pb2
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
    __slots__ = ("jobs", "files", "shadow")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    SHADOW_FIELD_NUMBER: _ClassVar[int]
    jobs: _schedd_pb2.SubmitPart
    files: _files_pb2.FilePart
    shadow: ShadowSubmit
    def __init__(self, jobs: _Optional[_Union[_schedd_pb2.SubmitPart, _Mapping]] = ..., files: _Optional[_Union[_files_pb2.FilePart, _Mapping]] = ..., shadow: _Optional[_Union[ShadowSubmit, _Mapping]] = ...) -> None: ...

class SpooledJobs(_message.Message):
    __slots__ = ("jobs", "oldest_first")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    OLDEST_FIRST_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[_common_pb2.JobId]
    oldest_first: bool
    def __init__(self, jobs: _Optional[_Iterable[_Union[_common_pb2.JobId, _Mapping]]] = ..., oldest_first: _Optional[bool] = ...) -> None: ...

class OutputPart(_message.Message):
    __slots__ = ("job", "finished", "files", "submitted", "submit", "written", "now")
    JOB_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_FIELD_NUMBER: _ClassVar[int]
    SUBMIT_FIELD_NUMBER: _ClassVar[int]
    WRITTEN_FIELD_NUMBER: _ClassVar[int]
    NOW_FIELD_NUMBER: _ClassVar[int]
    job: _common_pb2.JobId
    finished: bool
    files: _files_pb2.FilePart
    submitted: int
    submit: str
    written: float
    now: float
    def __init__(self, job: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., finished: _Optional[bool] = ..., files: _Optional[_Union[_files_pb2.FilePart, _Mapping]] = ..., submitted: _Optional[int] = ..., submit: _Optional[str] = ..., written: _Optional[float] = ..., now: _Optional[float] = ...) -> None: ...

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

class ShadowSubmit(_message.Message):
    __slots__ = ("shadow", "submit")
    SHADOW_FIELD_NUMBER: _ClassVar[int]
    SUBMIT_FIELD_NUMBER: _ClassVar[int]
    shadow: str
    submit: str
    def __init__(self, shadow: _Optional[str] = ..., submit: _Optional[str] = ...) -> None: ...

class PollRequest(_message.Message):
    __slots__ = ("shadow", "news", "receipts", "unlogged", "wants_queued")
    class UnloggedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: str
        def __init__(self, key: _Optional[int] = ..., value: _Optional[str] = ...) -> None: ...
    SHADOW_FIELD_NUMBER: _ClassVar[int]
    NEWS_FIELD_NUMBER: _ClassVar[int]
    RECEIPTS_FIELD_NUMBER: _ClassVar[int]
    UNLOGGED_FIELD_NUMBER: _ClassVar[int]
    WANTS_QUEUED_FIELD_NUMBER: _ClassVar[int]
    shadow: str
    news: int
    receipts: _containers.RepeatedCompositeFieldContainer[Receipt]
    unlogged: _containers.ScalarMap[int, str]
    wants_queued: bool
    def __init__(self, shadow: _Optional[str] = ..., news: _Optional[int] = ..., receipts: _Optional[_Iterable[_Union[Receipt, _Mapping]]] = ..., unlogged: _Optional[_Mapping[int, str]] = ..., wants_queued: _Optional[bool] = ...) -> None: ...

class PollReply(_message.Message):
    __slots__ = ("now", "news", "items", "streams", "has_jobs", "has_local_jobs", "orders", "queued")
    NOW_FIELD_NUMBER: _ClassVar[int]
    NEWS_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    HAS_JOBS_FIELD_NUMBER: _ClassVar[int]
    HAS_LOCAL_JOBS_FIELD_NUMBER: _ClassVar[int]
    ORDERS_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    now: float
    news: int
    items: _containers.RepeatedCompositeFieldContainer[OutboxItem]
    streams: _containers.RepeatedCompositeFieldContainer[Stream]
    has_jobs: bool
    has_local_jobs: bool
    orders: int
    queued: QueuedSubmits
    def __init__(self, now: _Optional[float] = ..., news: _Optional[int] = ..., items: _Optional[_Iterable[_Union[OutboxItem, _Mapping]]] = ..., streams: _Optional[_Iterable[_Union[Stream, _Mapping]]] = ..., has_jobs: _Optional[bool] = ..., has_local_jobs: _Optional[bool] = ..., orders: _Optional[int] = ..., queued: _Optional[_Union[QueuedSubmits, _Mapping]] = ...) -> None: ...

class QueuedSubmits(_message.Message):
    __slots__ = ("ids",)
    IDS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ids: _Optional[_Iterable[str]] = ...) -> None: ...

class OutboxItem(_message.Message):
    __slots__ = ("nonce", "position", "written", "submit", "job", "attempt", "is_last", "logs", "matched", "edit", "edited")
    class MatchedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    NONCE_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    WRITTEN_FIELD_NUMBER: _ClassVar[int]
    SUBMIT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    IS_LAST_FIELD_NUMBER: _ClassVar[int]
    LOGS_FIELD_NUMBER: _ClassVar[int]
    MATCHED_FIELD_NUMBER: _ClassVar[int]
    EDIT_FIELD_NUMBER: _ClassVar[int]
    EDITED_FIELD_NUMBER: _ClassVar[int]
    nonce: int
    position: int
    written: float
    submit: str
    job: _common_pb2.JobId
    attempt: int
    is_last: bool
    logs: _containers.RepeatedCompositeFieldContainer[LogText]
    matched: _containers.ScalarMap[str, bytes]
    edit: str
    edited: _schedd_pb2.ShadowedJobs
    def __init__(self, nonce: _Optional[int] = ..., position: _Optional[int] = ..., written: _Optional[float] = ..., submit: _Optional[str] = ..., job: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., attempt: _Optional[int] = ..., is_last: _Optional[bool] = ..., logs: _Optional[_Iterable[_Union[LogText, _Mapping]]] = ..., matched: _Optional[_Mapping[str, bytes]] = ..., edit: _Optional[str] = ..., edited: _Optional[_Union[_schedd_pb2.ShadowedJobs, _Mapping]] = ...) -> None: ...

class OutboxName(_message.Message):
    __slots__ = ("owner", "shadow")
    OWNER_FIELD_NUMBER: _ClassVar[int]
    SHADOW_FIELD_NUMBER: _ClassVar[int]
    owner: str
    shadow: str
    def __init__(self, owner: _Optional[str] = ..., shadow: _Optional[str] = ...) -> None: ...

class OutboxSummary(_message.Message):
    __slots__ = ("name", "entries", "jobs", "bytes", "oldest")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    OLDEST_FIELD_NUMBER: _ClassVar[int]
    name: OutboxName
    entries: int
    jobs: int
    bytes: int
    oldest: float
    def __init__(self, name: _Optional[_Union[OutboxName, _Mapping]] = ..., entries: _Optional[int] = ..., jobs: _Optional[int] = ..., bytes: _Optional[int] = ..., oldest: _Optional[float] = ...) -> None: ...

class LogText(_message.Message):
    __slots__ = ("log", "text")
    LOG_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    log: str
    text: bytes
    def __init__(self, log: _Optional[str] = ..., text: _Optional[bytes] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("nonce", "position", "failure")
    NONCE_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    nonce: int
    position: int
    failure: _files_pb2.Failure
    def __init__(self, nonce: _Optional[int] = ..., position: _Optional[int] = ..., failure: _Optional[_Union[_files_pb2.Failure, _Mapping]] = ...) -> None: ...

class Stream(_message.Message):
    __slots__ = ("submit", "job", "attempt", "name", "size", "matched")
    class MatchedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    SUBMIT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    MATCHED_FIELD_NUMBER: _ClassVar[int]
    submit: str
    job: _common_pb2.JobId
    attempt: int
    name: str
    size: int
    matched: _containers.ScalarMap[str, bytes]
    def __init__(self, submit: _Optional[str] = ..., job: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., attempt: _Optional[int] = ..., name: _Optional[str] = ..., size: _Optional[int] = ..., matched: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class StreamRequest(_message.Message):
    __slots__ = ("shadow", "job", "attempt", "name", "offset")
    SHADOW_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    shadow: str
    job: _common_pb2.JobId
    attempt: int
    name: str
    offset: int
    def __init__(self, shadow: _Optional[str] = ..., job: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., attempt: _Optional[int] = ..., name: _Optional[str] = ..., offset: _Optional[int] = ...) -> None: ...

class StreamText(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...

class ShadowSync(_message.Message):
    __slots__ = ("shadow", "request", "arch", "opsys")
    SHADOW_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    ARCH_FIELD_NUMBER: _ClassVar[int]
    OPSYS_FIELD_NUMBER: _ClassVar[int]
    shadow: str
    request: _claims_pb2.SyncRequest
    arch: str
    opsys: str
    def __init__(self, shadow: _Optional[str] = ..., request: _Optional[_Union[_claims_pb2.SyncRequest, _Mapping]] = ..., arch: _Optional[str] = ..., opsys: _Optional[str] = ...) -> None: ...
