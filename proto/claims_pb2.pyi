from condorlet.proto import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SyncRequest(_message.Message):
    __slots__ = ("node", "address", "incarnation", "sequence", "claims", "attempts", "reports", "known_clusters", "schedd_nonce", "answered")
    NODE_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    CLAIMS_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    KNOWN_CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    SCHEDD_NONCE_FIELD_NUMBER: _ClassVar[int]
    ANSWERED_FIELD_NUMBER: _ClassVar[int]
    node: str
    address: str
    incarnation: int
    sequence: int
    claims: _containers.RepeatedScalarFieldContainer[str]
    attempts: _containers.RepeatedScalarFieldContainer[int]
    reports: _containers.RepeatedCompositeFieldContainer[Report]
    known_clusters: _containers.RepeatedScalarFieldContainer[int]
    schedd_nonce: int
    answered: int
    def __init__(self, node: _Optional[str] = ..., address: _Optional[str] = ..., incarnation: _Optional[int] = ..., sequence: _Optional[int] = ..., claims: _Optional[_Iterable[str]] = ..., attempts: _Optional[_Iterable[int]] = ..., reports: _Optional[_Iterable[_Union[Report, _Mapping]]] = ..., known_clusters: _Optional[_Iterable[int]] = ..., schedd_nonce: _Optional[int] = ..., answered: _Optional[int] = ...) -> None: ...

class SyncReply(_message.Message):
    __slots__ = ("release", "refresh", "stop", "clusters", "start", "more", "schedd_nonce", "suspend")
    class ClustersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: _common_pb2.Ad
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ...) -> None: ...
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    REFRESH_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    SCHEDD_NONCE_FIELD_NUMBER: _ClassVar[int]
    SUSPEND_FIELD_NUMBER: _ClassVar[int]
    release: _containers.RepeatedScalarFieldContainer[str]
    refresh: _containers.RepeatedCompositeFieldContainer[Refresh]
    stop: _containers.RepeatedCompositeFieldContainer[Stop]
    clusters: _containers.MessageMap[int, _common_pb2.Ad]
    start: _containers.RepeatedCompositeFieldContainer[Start]
    more: bool
    schedd_nonce: int
    suspend: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, release: _Optional[_Iterable[str]] = ..., refresh: _Optional[_Iterable[_Union[Refresh, _Mapping]]] = ..., stop: _Optional[_Iterable[_Union[Stop, _Mapping]]] = ..., clusters: _Optional[_Mapping[int, _common_pb2.Ad]] = ..., start: _Optional[_Iterable[_Union[Start, _Mapping]]] = ..., more: _Optional[bool] = ..., schedd_nonce: _Optional[int] = ..., suspend: _Optional[_Iterable[int]] = ...) -> None: ...

class Start(_message.Message):
    __slots__ = ("attempt", "job", "ad", "claim", "new_claim", "lease")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    AD_FIELD_NUMBER: _ClassVar[int]
    CLAIM_FIELD_NUMBER: _ClassVar[int]
    NEW_CLAIM_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    job: _common_pb2.JobId
    ad: _common_pb2.Ad
    claim: str
    new_claim: NewClaim
    lease: float
    def __init__(self, attempt: _Optional[int] = ..., job: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., ad: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ..., claim: _Optional[str] = ..., new_claim: _Optional[_Union[NewClaim, _Mapping]] = ..., lease: _Optional[float] = ...) -> None: ...

class NewClaim(_message.Message):
    __slots__ = ("slot", "submitter", "group", "preempts", "cause", "regrouped", "foreseen")
    SLOT_FIELD_NUMBER: _ClassVar[int]
    SUBMITTER_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    PREEMPTS_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    REGROUPED_FIELD_NUMBER: _ClassVar[int]
    FORESEEN_FIELD_NUMBER: _ClassVar[int]
    slot: str
    submitter: str
    group: str
    preempts: _containers.RepeatedScalarFieldContainer[str]
    cause: _common_pb2.Cause
    regrouped: bool
    foreseen: bool
    def __init__(self, slot: _Optional[str] = ..., submitter: _Optional[str] = ..., group: _Optional[str] = ..., preempts: _Optional[_Iterable[str]] = ..., cause: _Optional[_Union[_common_pb2.Cause, _Mapping]] = ..., regrouped: _Optional[bool] = ..., foreseen: _Optional[bool] = ...) -> None: ...

class Stop(_message.Message):
    __slots__ = ("attempt", "hard")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    HARD_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    hard: bool
    def __init__(self, attempt: _Optional[int] = ..., hard: _Optional[bool] = ...) -> None: ...

class Refresh(_message.Message):
    __slots__ = ("attempt", "ad")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    AD_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    ad: _common_pb2.Ad
    def __init__(self, attempt: _Optional[int] = ..., ad: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("attempt", "index", "time", "refused", "accepted", "started", "usage", "suspended", "resumed", "transfer", "checkpointed", "ended", "chirp")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    STARTED_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    SUSPENDED_FIELD_NUMBER: _ClassVar[int]
    RESUMED_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINTED_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    CHIRP_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    index: int
    time: float
    refused: Refused
    accepted: Accepted
    started: Started
    usage: Usage
    suspended: Suspended
    resumed: Resumed
    transfer: Transfer
    checkpointed: Checkpointed
    ended: Ended
    chirp: Chirp
    def __init__(self, attempt: _Optional[int] = ..., index: _Optional[int] = ..., time: _Optional[float] = ..., refused: _Optional[_Union[Refused, _Mapping]] = ..., accepted: _Optional[_Union[Accepted, _Mapping]] = ..., started: _Optional[_Union[Started, _Mapping]] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ..., suspended: _Optional[_Union[Suspended, _Mapping]] = ..., resumed: _Optional[_Union[Resumed, _Mapping]] = ..., transfer: _Optional[_Union[Transfer, _Mapping]] = ..., checkpointed: _Optional[_Union[Checkpointed, _Mapping]] = ..., ended: _Optional[_Union[Ended, _Mapping]] = ..., chirp: _Optional[_Union[Chirp, _Mapping]] = ...) -> None: ...

class Refused(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

class Accepted(_message.Message):
    __slots__ = ("slot", "slot_ad", "provisioned", "recorded", "unfit")
    class ProvisionedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    SLOT_FIELD_NUMBER: _ClassVar[int]
    SLOT_AD_FIELD_NUMBER: _ClassVar[int]
    PROVISIONED_FIELD_NUMBER: _ClassVar[int]
    RECORDED_FIELD_NUMBER: _ClassVar[int]
    UNFIT_FIELD_NUMBER: _ClassVar[int]
    slot: str
    slot_ad: _common_pb2.Ad
    provisioned: _containers.ScalarMap[str, float]
    recorded: _common_pb2.Ad
    unfit: bool
    def __init__(self, slot: _Optional[str] = ..., slot_ad: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ..., provisioned: _Optional[_Mapping[str, float]] = ..., recorded: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ..., unfit: _Optional[bool] = ...) -> None: ...

class Started(_message.Message):
    __slots__ = ("scratch",)
    SCRATCH_FIELD_NUMBER: _ClassVar[int]
    scratch: str
    def __init__(self, scratch: _Optional[str] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("resident_kib", "image_kib", "disk_kib", "user_cpu", "system_cpu", "bytes_in", "bytes_out", "uncapped_resident_kib", "uncapped_disk_kib", "cpus", "scratch_files", "stdout_mtime", "stderr_mtime", "blocks_read", "blocks_written")
    RESIDENT_KIB_FIELD_NUMBER: _ClassVar[int]
    IMAGE_KIB_FIELD_NUMBER: _ClassVar[int]
    DISK_KIB_FIELD_NUMBER: _ClassVar[int]
    USER_CPU_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_CPU_FIELD_NUMBER: _ClassVar[int]
    BYTES_IN_FIELD_NUMBER: _ClassVar[int]
    BYTES_OUT_FIELD_NUMBER: _ClassVar[int]
    UNCAPPED_RESIDENT_KIB_FIELD_NUMBER: _ClassVar[int]
    UNCAPPED_DISK_KIB_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    SCRATCH_FILES_FIELD_NUMBER: _ClassVar[int]
    STDOUT_MTIME_FIELD_NUMBER: _ClassVar[int]
    STDERR_MTIME_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_READ_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_WRITTEN_FIELD_NUMBER: _ClassVar[int]
    resident_kib: int
    image_kib: int
    disk_kib: int
    user_cpu: float
    system_cpu: float
    bytes_in: int
    bytes_out: int
    uncapped_resident_kib: int
    uncapped_disk_kib: int
    cpus: float
    scratch_files: int
    stdout_mtime: int
    stderr_mtime: int
    blocks_read: int
    blocks_written: int
    def __init__(self, resident_kib: _Optional[int] = ..., image_kib: _Optional[int] = ..., disk_kib: _Optional[int] = ..., user_cpu: _Optional[float] = ..., system_cpu: _Optional[float] = ..., bytes_in: _Optional[int] = ..., bytes_out: _Optional[int] = ..., uncapped_resident_kib: _Optional[int] = ..., uncapped_disk_kib: _Optional[int] = ..., cpus: _Optional[float] = ..., scratch_files: _Optional[int] = ..., stdout_mtime: _Optional[int] = ..., stderr_mtime: _Optional[int] = ..., blocks_read: _Optional[int] = ..., blocks_written: _Optional[int] = ...) -> None: ...

class Suspended(_message.Message):
    __slots__ = ("cause",)
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    cause: _common_pb2.Cause
    def __init__(self, cause: _Optional[_Union[_common_pb2.Cause, _Mapping]] = ...) -> None: ...

class Resumed(_message.Message):
    __slots__ = ("cause",)
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    cause: _common_pb2.Cause
    def __init__(self, cause: _Optional[_Union[_common_pb2.Cause, _Mapping]] = ...) -> None: ...

class Transfer(_message.Message):
    __slots__ = ("output", "finished", "files", "size", "by_protocol")
    class ByProtocolEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Transfer
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Transfer, _Mapping]] = ...) -> None: ...
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    BY_PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    output: bool
    finished: bool
    files: int
    size: int
    by_protocol: _containers.MessageMap[str, Transfer]
    def __init__(self, output: _Optional[bool] = ..., finished: _Optional[bool] = ..., files: _Optional[int] = ..., size: _Optional[int] = ..., by_protocol: _Optional[_Mapping[str, Transfer]] = ...) -> None: ...

class Checkpointed(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Chirp(_message.Message):
    __slots__ = ("values", "logged", "note", "delayed")
    VALUES_FIELD_NUMBER: _ClassVar[int]
    LOGGED_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    DELAYED_FIELD_NUMBER: _ClassVar[int]
    values: _common_pb2.Ad
    logged: bool
    note: bytes
    delayed: bool
    def __init__(self, values: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ..., logged: _Optional[bool] = ..., note: _Optional[bytes] = ..., delayed: _Optional[bool] = ...) -> None: ...

class Ended(_message.Message):
    __slots__ = ("exited", "evicted", "failed", "usage", "claim_closed", "process")
    EXITED_FIELD_NUMBER: _ClassVar[int]
    EVICTED_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    CLAIM_CLOSED_FIELD_NUMBER: _ClassVar[int]
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    exited: Exit
    evicted: Interruption
    failed: Interruption
    usage: Usage
    claim_closed: bool
    process: Exit
    def __init__(self, exited: _Optional[_Union[Exit, _Mapping]] = ..., evicted: _Optional[_Union[Interruption, _Mapping]] = ..., failed: _Optional[_Union[Interruption, _Mapping]] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ..., claim_closed: _Optional[bool] = ..., process: _Optional[_Union[Exit, _Mapping]] = ...) -> None: ...

class Exit(_message.Message):
    __slots__ = ("code", "signal", "core_dumped")
    CODE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    CORE_DUMPED_FIELD_NUMBER: _ClassVar[int]
    code: int
    signal: int
    core_dumped: bool
    def __init__(self, code: _Optional[int] = ..., signal: _Optional[int] = ..., core_dumped: _Optional[bool] = ...) -> None: ...

class Interruption(_message.Message):
    __slots__ = ("reason", "code", "subcode", "cause")
    REASON_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    SUBCODE_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    reason: str
    code: int
    subcode: int
    cause: _common_pb2.Cause
    def __init__(self, reason: _Optional[str] = ..., code: _Optional[int] = ..., subcode: _Optional[int] = ..., cause: _Optional[_Union[_common_pb2.Cause, _Mapping]] = ...) -> None: ...
