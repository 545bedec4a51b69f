from condorlet.proto import claims_pb2 as _claims_pb2
from condorlet.proto import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class NewClusterReply(_message.Message):
    __slots__ = ("cluster", "extended_commands", "shared_disk")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    EXTENDED_COMMANDS_FIELD_NUMBER: _ClassVar[int]
    SHARED_DISK_FIELD_NUMBER: _ClassVar[int]
    cluster: int
    extended_commands: str
    shared_disk: SharedDisk
    def __init__(self, cluster: _Optional[int] = ..., extended_commands: _Optional[str] = ..., shared_disk: _Optional[_Union[SharedDisk, _Mapping]] = ...) -> None: ...

class SharedDisk(_message.Message):
    __slots__ = ("uid_domain", "filesystem_domain", "head")
    UID_DOMAIN_FIELD_NUMBER: _ClassVar[int]
    FILESYSTEM_DOMAIN_FIELD_NUMBER: _ClassVar[int]
    HEAD_FIELD_NUMBER: _ClassVar[int]
    uid_domain: str
    filesystem_domain: str
    head: str
    def __init__(self, uid_domain: _Optional[str] = ..., filesystem_domain: _Optional[str] = ..., head: _Optional[str] = ...) -> None: ...

class SubmitPart(_message.Message):
    __slots__ = ("cluster", "shared", "origins", "jobs", "last")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    ORIGINS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    cluster: int
    shared: _common_pb2.Ad
    origins: _containers.RepeatedCompositeFieldContainer[_common_pb2.Origin]
    jobs: _containers.RepeatedCompositeFieldContainer[_common_pb2.Ad]
    last: bool
    def __init__(self, cluster: _Optional[int] = ..., shared: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ..., origins: _Optional[_Iterable[_Union[_common_pb2.Origin, _Mapping]]] = ..., jobs: _Optional[_Iterable[_Union[_common_pb2.Ad, _Mapping]]] = ..., last: _Optional[bool] = ...) -> None: ...

class SubmitReply(_message.Message):
    __slots__ = ("warnings",)
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class NewClustersRequest(_message.Message):
    __slots__ = ("count",)
    COUNT_FIELD_NUMBER: _ClassVar[int]
    count: int
    def __init__(self, count: _Optional[int] = ...) -> None: ...

class NewClustersReply(_message.Message):
    __slots__ = ("clusters",)
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    clusters: _containers.RepeatedCompositeFieldContainer[NewClusterReply]
    def __init__(self, clusters: _Optional[_Iterable[_Union[NewClusterReply, _Mapping]]] = ...) -> None: ...

class SubmitEachRequest(_message.Message):
    __slots__ = ("submits",)
    SUBMITS_FIELD_NUMBER: _ClassVar[int]
    submits: _containers.RepeatedCompositeFieldContainer[SubmitPart]
    def __init__(self, submits: _Optional[_Iterable[_Union[SubmitPart, _Mapping]]] = ...) -> None: ...

class SubmitEachReply(_message.Message):
    __slots__ = ("outcomes",)
    class Outcome(_message.Message):
        __slots__ = ("queued", "refusal")
        QUEUED_FIELD_NUMBER: _ClassVar[int]
        REFUSAL_FIELD_NUMBER: _ClassVar[int]
        queued: SubmitReply
        refusal: str
        def __init__(self, queued: _Optional[_Union[SubmitReply, _Mapping]] = ..., refusal: _Optional[str] = ...) -> None: ...
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    outcomes: _containers.RepeatedCompositeFieldContainer[SubmitEachReply.Outcome]
    def __init__(self, outcomes: _Optional[_Iterable[_Union[SubmitEachReply.Outcome, _Mapping]]] = ...) -> None: ...

class Selection(_message.Message):
    __slots__ = ("jobs", "clusters", "owners")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    OWNERS_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[_common_pb2.JobId]
    clusters: _containers.RepeatedScalarFieldContainer[int]
    owners: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, jobs: _Optional[_Iterable[_Union[_common_pb2.JobId, _Mapping]]] = ..., clusters: _Optional[_Iterable[int]] = ..., owners: _Optional[_Iterable[str]] = ...) -> None: ...

class JobQuery(_message.Message):
    __slots__ = ("selection", "query", "forwards", "until", "counts_only", "epochs", "scan_limit", "after", "takes_tables")
    SELECTION_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    FORWARDS_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    COUNTS_ONLY_FIELD_NUMBER: _ClassVar[int]
    EPOCHS_FIELD_NUMBER: _ClassVar[int]
    SCAN_LIMIT_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    TAKES_TABLES_FIELD_NUMBER: _ClassVar[int]
    selection: Selection
    query: _common_pb2.Query
    forwards: bool
    until: str
    counts_only: bool
    epochs: bool
    scan_limit: int
    after: _common_pb2.JobId
    takes_tables: bool
    def __init__(self, selection: _Optional[_Union[Selection, _Mapping]] = ..., query: _Optional[_Union[_common_pb2.Query, _Mapping]] = ..., forwards: _Optional[bool] = ..., until: _Optional[str] = ..., counts_only: _Optional[bool] = ..., epochs: _Optional[bool] = ..., scan_limit: _Optional[int] = ..., after: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., takes_tables: _Optional[bool] = ...) -> None: ...

class JobPage(_message.Message):
    __slots__ = ("now", "clusters", "jobs", "statuses", "cluster_sizes")
    class ClustersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: _common_pb2.Ad
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ...) -> None: ...
    class StatusesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: int
        def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
    class ClusterSizesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: int
        def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
    NOW_FIELD_NUMBER: _ClassVar[int]
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    STATUSES_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_SIZES_FIELD_NUMBER: _ClassVar[int]
    now: float
    clusters: _containers.MessageMap[int, _common_pb2.Ad]
    jobs: _containers.RepeatedCompositeFieldContainer[JobAd]
    statuses: _containers.ScalarMap[int, int]
    cluster_sizes: _containers.ScalarMap[int, int]
    def __init__(self, now: _Optional[float] = ..., clusters: _Optional[_Mapping[int, _common_pb2.Ad]] = ..., jobs: _Optional[_Iterable[_Union[JobAd, _Mapping]]] = ..., statuses: _Optional[_Mapping[int, int]] = ..., cluster_sizes: _Optional[_Mapping[int, int]] = ...) -> None: ...

class JobAd(_message.Message):
    __slots__ = ("cluster", "ad", "table")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    AD_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    cluster: int
    ad: _common_pb2.Ad
    table: str
    def __init__(self, cluster: _Optional[int] = ..., ad: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ..., table: _Optional[str] = ...) -> None: ...

class JobStory(_message.Message):
    __slots__ = ("now", "ad", "origins", "events", "in_queue", "policy_pending", "releases", "claim", "waits_for")
    NOW_FIELD_NUMBER: _ClassVar[int]
    AD_FIELD_NUMBER: _ClassVar[int]
    ORIGINS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    IN_QUEUE_FIELD_NUMBER: _ClassVar[int]
    POLICY_PENDING_FIELD_NUMBER: _ClassVar[int]
    RELEASES_FIELD_NUMBER: _ClassVar[int]
    CLAIM_FIELD_NUMBER: _ClassVar[int]
    WAITS_FOR_FIELD_NUMBER: _ClassVar[int]
    now: float
    ad: _common_pb2.Ad
    origins: _containers.RepeatedCompositeFieldContainer[_common_pb2.Origin]
    events: _containers.RepeatedCompositeFieldContainer[JobEvent]
    in_queue: bool
    policy_pending: bool
    releases: _containers.RepeatedCompositeFieldContainer[RuleState]
    claim: str
    waits_for: str
    def __init__(self, now: _Optional[float] = ..., ad: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ..., origins: _Optional[_Iterable[_Union[_common_pb2.Origin, _Mapping]]] = ..., events: _Optional[_Iterable[_Union[JobEvent, _Mapping]]] = ..., in_queue: _Optional[bool] = ..., policy_pending: _Optional[bool] = ..., releases: _Optional[_Iterable[_Union[RuleState, _Mapping]]] = ..., claim: _Optional[str] = ..., waits_for: _Optional[str] = ...) -> None: ...

class RuleState(_message.Message):
    __slots__ = ("rule", "value")
    RULE_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    rule: _common_pb2.Cause
    value: str
    def __init__(self, rule: _Optional[_Union[_common_pb2.Cause, _Mapping]] = ..., value: _Optional[str] = ...) -> None: ...

class JobEvent(_message.Message):
    __slots__ = ("kind", "time", "attempt", "slot", "address", "reason", "code", "subcode", "cause", "exit", "usage", "requested", "provisioned", "properties")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        KIND_UNSPECIFIED: _ClassVar[JobEvent.Kind]
        SUBMITTED: _ClassVar[JobEvent.Kind]
        PLACED: _ClassVar[JobEvent.Kind]
        EXECUTING: _ClassVar[JobEvent.Kind]
        EVICTED: _ClassVar[JobEvent.Kind]
        TERMINATED: _ClassVar[JobEvent.Kind]
        HELD: _ClassVar[JobEvent.Kind]
        RELEASED: _ClassVar[JobEvent.Kind]
        REMOVED: _ClassVar[JobEvent.Kind]
        SUSPENDED: _ClassVar[JobEvent.Kind]
        RESUMED: _ClassVar[JobEvent.Kind]
        DISCONNECTED: _ClassVar[JobEvent.Kind]
        RECONNECTED: _ClassVar[JobEvent.Kind]
        LOST: _ClassVar[JobEvent.Kind]
        MEASURED: _ClassVar[JobEvent.Kind]
        TRANSFER: _ClassVar[JobEvent.Kind]
        EDITED: _ClassVar[JobEvent.Kind]
        CHECKPOINTED: _ClassVar[JobEvent.Kind]
        DEFERRED: _ClassVar[JobEvent.Kind]
        SKIPPED: _ClassVar[JobEvent.Kind]
        DELIVERED: _ClassVar[JobEvent.Kind]
    KIND_UNSPECIFIED: JobEvent.Kind
    SUBMITTED: JobEvent.Kind
    PLACED: JobEvent.Kind
    EXECUTING: JobEvent.Kind
    EVICTED: JobEvent.Kind
    TERMINATED: JobEvent.Kind
    HELD: JobEvent.Kind
    RELEASED: JobEvent.Kind
    REMOVED: JobEvent.Kind
    SUSPENDED: JobEvent.Kind
    RESUMED: JobEvent.Kind
    DISCONNECTED: JobEvent.Kind
    RECONNECTED: JobEvent.Kind
    LOST: JobEvent.Kind
    MEASURED: JobEvent.Kind
    TRANSFER: JobEvent.Kind
    EDITED: JobEvent.Kind
    CHECKPOINTED: JobEvent.Kind
    DEFERRED: JobEvent.Kind
    SKIPPED: JobEvent.Kind
    DELIVERED: JobEvent.Kind
    class RequestedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class ProvisionedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    KIND_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    SUBCODE_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    EXIT_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    REQUESTED_FIELD_NUMBER: _ClassVar[int]
    PROVISIONED_FIELD_NUMBER: _ClassVar[int]
    PROPERTIES_FIELD_NUMBER: _ClassVar[int]
    kind: JobEvent.Kind
    time: float
    attempt: int
    slot: str
    address: str
    reason: str
    code: int
    subcode: int
    cause: _common_pb2.Cause
    exit: _claims_pb2.Exit
    usage: _claims_pb2.Usage
    requested: _containers.ScalarMap[str, float]
    provisioned: _containers.ScalarMap[str, float]
    properties: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, kind: _Optional[_Union[JobEvent.Kind, str]] = ..., time: _Optional[float] = ..., attempt: _Optional[int] = ..., slot: _Optional[str] = ..., address: _Optional[str] = ..., reason: _Optional[str] = ..., code: _Optional[int] = ..., subcode: _Optional[int] = ..., cause: _Optional[_Union[_common_pb2.Cause, _Mapping]] = ..., exit: _Optional[_Union[_claims_pb2.Exit, _Mapping]] = ..., usage: _Optional[_Union[_claims_pb2.Usage, _Mapping]] = ..., requested: _Optional[_Mapping[str, float]] = ..., provisioned: _Optional[_Mapping[str, float]] = ..., properties: _Optional[_Iterable[str]] = ...) -> None: ...

class ActRequest(_message.Message):
    __slots__ = ("action", "selection", "constraint", "reason", "subcode", "without_reason")
    class Action(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ACTION_UNSPECIFIED: _ClassVar[ActRequest.Action]
        REMOVE: _ClassVar[ActRequest.Action]
        FORCE_REMOVE: _ClassVar[ActRequest.Action]
        HOLD: _ClassVar[ActRequest.Action]
        RELEASE: _ClassVar[ActRequest.Action]
        VACATE: _ClassVar[ActRequest.Action]
        VACATE_FAST: _ClassVar[ActRequest.Action]
        SUSPEND: _ClassVar[ActRequest.Action]
        CONTINUE: _ClassVar[ActRequest.Action]
    ACTION_UNSPECIFIED: ActRequest.Action
    REMOVE: ActRequest.Action
    FORCE_REMOVE: ActRequest.Action
    HOLD: ActRequest.Action
    RELEASE: ActRequest.Action
    VACATE: ActRequest.Action
    VACATE_FAST: ActRequest.Action
    SUSPEND: ActRequest.Action
    CONTINUE: ActRequest.Action
    ACTION_FIELD_NUMBER: _ClassVar[int]
    SELECTION_FIELD_NUMBER: _ClassVar[int]
    CONSTRAINT_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    SUBCODE_FIELD_NUMBER: _ClassVar[int]
    WITHOUT_REASON_FIELD_NUMBER: _ClassVar[int]
    action: ActRequest.Action
    selection: Selection
    constraint: str
    reason: str
    subcode: int
    without_reason: bool
    def __init__(self, action: _Optional[_Union[ActRequest.Action, str]] = ..., selection: _Optional[_Union[Selection, _Mapping]] = ..., constraint: _Optional[str] = ..., reason: _Optional[str] = ..., subcode: _Optional[int] = ..., without_reason: _Optional[bool] = ...) -> None: ...

class ActPage(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[ActResult]
    def __init__(self, results: _Optional[_Iterable[_Union[ActResult, _Mapping]]] = ...) -> None: ...

class ActResult(_message.Message):
    __slots__ = ("job", "outcome")
    class Outcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        OUTCOME_UNSPECIFIED: _ClassVar[ActResult.Outcome]
        DONE: _ClassVar[ActResult.Outcome]
        NOT_FOUND: _ClassVar[ActResult.Outcome]
        ALREADY_DONE: _ClassVar[ActResult.Outcome]
        WRONG_STATUS: _ClassVar[ActResult.Outcome]
        TOO_MANY_RELEASES: _ClassVar[ActResult.Outcome]
        DENIED: _ClassVar[ActResult.Outcome]
        RESULTS_WAITING: _ClassVar[ActResult.Outcome]
    OUTCOME_UNSPECIFIED: ActResult.Outcome
    DONE: ActResult.Outcome
    NOT_FOUND: ActResult.Outcome
    ALREADY_DONE: ActResult.Outcome
    WRONG_STATUS: ActResult.Outcome
    TOO_MANY_RELEASES: ActResult.Outcome
    DENIED: ActResult.Outcome
    RESULTS_WAITING: ActResult.Outcome
    JOB_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    job: _common_pb2.JobId
    outcome: ActResult.Outcome
    def __init__(self, job: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., outcome: _Optional[_Union[ActResult.Outcome, str]] = ...) -> None: ...

class EditRequest(_message.Message):
    __slots__ = ("selection", "constraint", "values", "shadow_edit")
    SELECTION_FIELD_NUMBER: _ClassVar[int]
    CONSTRAINT_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    SHADOW_EDIT_FIELD_NUMBER: _ClassVar[int]
    selection: Selection
    constraint: str
    values: _common_pb2.Ad
    shadow_edit: str
    def __init__(self, selection: _Optional[_Union[Selection, _Mapping]] = ..., constraint: _Optional[str] = ..., values: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ..., shadow_edit: _Optional[str] = ...) -> None: ...

class EditReply(_message.Message):
    __slots__ = ("jobs", "shadowed")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    SHADOWED_FIELD_NUMBER: _ClassVar[int]
    jobs: int
    shadowed: _containers.RepeatedCompositeFieldContainer[ShadowedJobs]
    def __init__(self, jobs: _Optional[int] = ..., shadowed: _Optional[_Iterable[_Union[ShadowedJobs, _Mapping]]] = ...) -> None: ...

class ShadowedJobs(_message.Message):
    __slots__ = ("submit", "cluster", "procs")
    SUBMIT_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    PROCS_FIELD_NUMBER: _ClassVar[int]
    submit: str
    cluster: int
    procs: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, submit: _Optional[str] = ..., cluster: _Optional[int] = ..., procs: _Optional[_Iterable[int]] = ...) -> None: ...

class DemandRequest(_message.Message):
    __slots__ = ("significant", "epoch", "known", "round")
    SIGNIFICANT_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    KNOWN_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    significant: _containers.RepeatedScalarFieldContainer[str]
    epoch: str
    known: _containers.RepeatedScalarFieldContainer[int]
    round: int
    def __init__(self, significant: _Optional[_Iterable[str]] = ..., epoch: _Optional[str] = ..., known: _Optional[_Iterable[int]] = ..., round: _Optional[int] = ...) -> None: ...

class DemandPage(_message.Message):
    __slots__ = ("epoch", "round", "autoclusters", "claims", "avoid", "update", "ended")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    AUTOCLUSTERS_FIELD_NUMBER: _ClassVar[int]
    CLAIMS_FIELD_NUMBER: _ClassVar[int]
    AVOID_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    epoch: str
    round: int
    autoclusters: _containers.RepeatedCompositeFieldContainer[Autocluster]
    claims: _containers.RepeatedCompositeFieldContainer[Claim]
    avoid: _containers.RepeatedCompositeFieldContainer[Avoid]
    update: bool
    ended: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, epoch: _Optional[str] = ..., round: _Optional[int] = ..., autoclusters: _Optional[_Iterable[_Union[Autocluster, _Mapping]]] = ..., claims: _Optional[_Iterable[_Union[Claim, _Mapping]]] = ..., avoid: _Optional[_Iterable[_Union[Avoid, _Mapping]]] = ..., update: _Optional[bool] = ..., ended: _Optional[_Iterable[str]] = ...) -> None: ...

class Autocluster(_message.Message):
    __slots__ = ("id", "submitter", "idle", "first", "priority", "ad")
    ID_FIELD_NUMBER: _ClassVar[int]
    SUBMITTER_FIELD_NUMBER: _ClassVar[int]
    IDLE_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    AD_FIELD_NUMBER: _ClassVar[int]
    id: int
    submitter: str
    idle: int
    first: _common_pb2.JobId
    priority: _containers.RepeatedScalarFieldContainer[int]
    ad: _common_pb2.Ad
    def __init__(self, id: _Optional[int] = ..., submitter: _Optional[str] = ..., idle: _Optional[int] = ..., first: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., priority: _Optional[_Iterable[int]] = ..., ad: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ...) -> None: ...

class Claim(_message.Message):
    __slots__ = ("id", "node", "slot", "submitter", "group", "resources", "weight", "limits", "preempts", "cause", "regrouped", "foreseen")
    class ResourcesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class LimitsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    SUBMITTER_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    PREEMPTS_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    REGROUPED_FIELD_NUMBER: _ClassVar[int]
    FORESEEN_FIELD_NUMBER: _ClassVar[int]
    id: str
    node: str
    slot: str
    submitter: str
    group: str
    resources: _containers.ScalarMap[str, float]
    weight: float
    limits: _containers.ScalarMap[str, float]
    preempts: _containers.RepeatedScalarFieldContainer[str]
    cause: _common_pb2.Cause
    regrouped: bool
    foreseen: bool
    def __init__(self, id: _Optional[str] = ..., node: _Optional[str] = ..., slot: _Optional[str] = ..., submitter: _Optional[str] = ..., group: _Optional[str] = ..., resources: _Optional[_Mapping[str, float]] = ..., weight: _Optional[float] = ..., limits: _Optional[_Mapping[str, float]] = ..., preempts: _Optional[_Iterable[str]] = ..., cause: _Optional[_Union[_common_pb2.Cause, _Mapping]] = ..., regrouped: _Optional[bool] = ..., foreseen: _Optional[bool] = ...) -> None: ...

class Avoid(_message.Message):
    __slots__ = ("node", "autocluster")
    NODE_FIELD_NUMBER: _ClassVar[int]
    AUTOCLUSTER_FIELD_NUMBER: _ClassVar[int]
    node: str
    autocluster: int
    def __init__(self, node: _Optional[str] = ..., autocluster: _Optional[int] = ...) -> None: ...

class MatchRequest(_message.Message):
    __slots__ = ("epoch", "round", "matches", "retire")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    MATCHES_FIELD_NUMBER: _ClassVar[int]
    RETIRE_FIELD_NUMBER: _ClassVar[int]
    epoch: str
    round: int
    matches: _containers.RepeatedCompositeFieldContainer[SlotMatch]
    retire: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, epoch: _Optional[str] = ..., round: _Optional[int] = ..., matches: _Optional[_Iterable[_Union[SlotMatch, _Mapping]]] = ..., retire: _Optional[_Iterable[str]] = ...) -> None: ...

class SlotMatch(_message.Message):
    __slots__ = ("autocluster", "claim", "address")
    AUTOCLUSTER_FIELD_NUMBER: _ClassVar[int]
    CLAIM_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    autocluster: int
    claim: Claim
    address: str
    def __init__(self, autocluster: _Optional[int] = ..., claim: _Optional[_Union[Claim, _Mapping]] = ..., address: _Optional[str] = ...) -> None: ...

class NodesGoneRequest(_message.Message):
    __slots__ = ("nodes",)
    NODES_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, nodes: _Optional[_Iterable[str]] = ...) -> None: ...
