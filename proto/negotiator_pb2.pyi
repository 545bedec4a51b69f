from condorlet.proto import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class WakeRequest(_message.Message):
    __slots__ = ("needs_slots", "slots_changed")
    NEEDS_SLOTS_FIELD_NUMBER: _ClassVar[int]
    SLOTS_CHANGED_FIELD_NUMBER: _ClassVar[int]
    needs_slots: bool
    slots_changed: bool
    def __init__(self, needs_slots: _Optional[bool] = ..., slots_changed: _Optional[bool] = ...) -> None: ...

class AnalyzeRequest(_message.Message):
    __slots__ = ("job", "reverse", "machine")
    JOB_FIELD_NUMBER: _ClassVar[int]
    REVERSE_FIELD_NUMBER: _ClassVar[int]
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    job: _common_pb2.JobId
    reverse: bool
    machine: str
    def __init__(self, job: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., reverse: _Optional[bool] = ..., machine: _Optional[str] = ...) -> None: ...

class Analysis(_message.Message):
    __slots__ = ("hopeless", "summary", "verdict", "requirements", "conditions", "attributes", "conflict", "refusals", "tally", "warnings", "edits", "advice", "slots", "slots_left_out")
    class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        VERDICT_UNSPECIFIED: _ClassVar[Analysis.Verdict]
        NOT_IDLE: _ClassVar[Analysis.Verdict]
        MATCHED: _ClassVar[Analysis.Verdict]
        NO_SLOTS: _ClassVar[Analysis.Verdict]
        NEVER: _ClassVar[Analysis.Verdict]
        NOT_YET: _ClassVar[Analysis.Verdict]
        BUSY: _ClassVar[Analysis.Verdict]
        PRIORITY: _ClassVar[Analysis.Verdict]
        QUOTA: _ClassVar[Analysis.Verdict]
        LIMIT: _ClassVar[Analysis.Verdict]
    VERDICT_UNSPECIFIED: Analysis.Verdict
    NOT_IDLE: Analysis.Verdict
    MATCHED: Analysis.Verdict
    NO_SLOTS: Analysis.Verdict
    NEVER: Analysis.Verdict
    NOT_YET: Analysis.Verdict
    BUSY: Analysis.Verdict
    PRIORITY: Analysis.Verdict
    QUOTA: Analysis.Verdict
    LIMIT: Analysis.Verdict
    HOPELESS_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    REQUIREMENTS_FIELD_NUMBER: _ClassVar[int]
    CONDITIONS_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    CONFLICT_FIELD_NUMBER: _ClassVar[int]
    REFUSALS_FIELD_NUMBER: _ClassVar[int]
    TALLY_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    EDITS_FIELD_NUMBER: _ClassVar[int]
    ADVICE_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    SLOTS_LEFT_OUT_FIELD_NUMBER: _ClassVar[int]
    hopeless: bool
    summary: str
    verdict: Analysis.Verdict
    requirements: str
    conditions: _containers.RepeatedCompositeFieldContainer[Condition]
    attributes: _containers.RepeatedCompositeFieldContainer[Definition]
    conflict: _containers.RepeatedScalarFieldContainer[int]
    refusals: _containers.RepeatedCompositeFieldContainer[Condition]
    tally: Tally
    warnings: _containers.RepeatedScalarFieldContainer[str]
    edits: _containers.RepeatedCompositeFieldContainer[Definition]
    advice: str
    slots: _containers.RepeatedCompositeFieldContainer[SlotAnalysis]
    slots_left_out: int
    def __init__(self, hopeless: _Optional[bool] = ..., summary: _Optional[str] = ..., verdict: _Optional[_Union[Analysis.Verdict, str]] = ..., requirements: _Optional[str] = ..., conditions: _Optional[_Iterable[_Union[Condition, _Mapping]]] = ..., attributes: _Optional[_Iterable[_Union[Definition, _Mapping]]] = ..., conflict: _Optional[_Iterable[int]] = ..., refusals: _Optional[_Iterable[_Union[Condition, _Mapping]]] = ..., tally: _Optional[_Union[Tally, _Mapping]] = ..., warnings: _Optional[_Iterable[str]] = ..., edits: _Optional[_Iterable[_Union[Definition, _Mapping]]] = ..., advice: _Optional[str] = ..., slots: _Optional[_Iterable[_Union[SlotAnalysis, _Mapping]]] = ..., slots_left_out: _Optional[int] = ...) -> None: ...

class Definition(_message.Message):
    __slots__ = ("name", "text", "origin")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    name: str
    text: str
    origin: str
    def __init__(self, name: _Optional[str] = ..., text: _Optional[str] = ..., origin: _Optional[str] = ...) -> None: ...

class Condition(_message.Message):
    __slots__ = ("text", "origin", "matched", "matched_if_empty", "job_values", "slot_values", "slots", "refusing")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    MATCHED_FIELD_NUMBER: _ClassVar[int]
    MATCHED_IF_EMPTY_FIELD_NUMBER: _ClassVar[int]
    JOB_VALUES_FIELD_NUMBER: _ClassVar[int]
    SLOT_VALUES_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    REFUSING_FIELD_NUMBER: _ClassVar[int]
    text: str
    origin: str
    matched: int
    matched_if_empty: int
    job_values: _containers.RepeatedCompositeFieldContainer[Definition]
    slot_values: _containers.RepeatedCompositeFieldContainer[Definition]
    slots: _containers.RepeatedScalarFieldContainer[str]
    refusing: int
    def __init__(self, text: _Optional[str] = ..., origin: _Optional[str] = ..., matched: _Optional[int] = ..., matched_if_empty: _Optional[int] = ..., job_values: _Optional[_Iterable[_Union[Definition, _Mapping]]] = ..., slot_values: _Optional[_Iterable[_Union[Definition, _Mapping]]] = ..., slots: _Optional[_Iterable[str]] = ..., refusing: _Optional[int] = ...) -> None: ...

class Tally(_message.Message):
    __slots__ = ("rejected_by_job", "reject_job", "running_own", "serving_others", "available", "if_drained", "machines")
    REJECTED_BY_JOB_FIELD_NUMBER: _ClassVar[int]
    REJECT_JOB_FIELD_NUMBER: _ClassVar[int]
    RUNNING_OWN_FIELD_NUMBER: _ClassVar[int]
    SERVING_OTHERS_FIELD_NUMBER: _ClassVar[int]
    AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    IF_DRAINED_FIELD_NUMBER: _ClassVar[int]
    MACHINES_FIELD_NUMBER: _ClassVar[int]
    rejected_by_job: int
    reject_job: int
    running_own: int
    serving_others: int
    available: int
    if_drained: int
    machines: int
    def __init__(self, rejected_by_job: _Optional[int] = ..., reject_job: _Optional[int] = ..., running_own: _Optional[int] = ..., serving_others: _Optional[int] = ..., available: _Optional[int] = ..., if_drained: _Optional[int] = ..., machines: _Optional[int] = ...) -> None: ...

class SlotAnalysis(_message.Message):
    __slots__ = ("name", "type", "accepts_job", "suits_job", "expressions", "conditions")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    ACCEPTS_JOB_FIELD_NUMBER: _ClassVar[int]
    SUITS_JOB_FIELD_NUMBER: _ClassVar[int]
    EXPRESSIONS_FIELD_NUMBER: _ClassVar[int]
    CONDITIONS_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    accepts_job: bool
    suits_job: bool
    expressions: _containers.RepeatedCompositeFieldContainer[Definition]
    conditions: _containers.RepeatedCompositeFieldContainer[Condition]
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., accepts_job: _Optional[bool] = ..., suits_job: _Optional[bool] = ..., expressions: _Optional[_Iterable[_Union[Definition, _Mapping]]] = ..., conditions: _Optional[_Iterable[_Union[Condition, _Mapping]]] = ...) -> None: ...

class AccountsRequest(_message.Message):
    __slots__ = ("roll_up",)
    ROLL_UP_FIELD_NUMBER: _ClassVar[int]
    roll_up: bool
    def __init__(self, roll_up: _Optional[bool] = ...) -> None: ...

class AccountPage(_message.Message):
    __slots__ = ("now", "ads")
    NOW_FIELD_NUMBER: _ClassVar[int]
    ADS_FIELD_NUMBER: _ClassVar[int]
    now: float
    ads: _containers.RepeatedCompositeFieldContainer[_common_pb2.Ad]
    def __init__(self, now: _Optional[float] = ..., ads: _Optional[_Iterable[_Union[_common_pb2.Ad, _Mapping]]] = ...) -> None: ...

class AccountEdit(_message.Message):
    __slots__ = ("name", "priority", "factor", "floor", "ceiling", "usage", "first_used", "last_used", "reset_usage", "reset_all_usage", "delete", "cancel_lease", "lease_seconds")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    FACTOR_FIELD_NUMBER: _ClassVar[int]
    FLOOR_FIELD_NUMBER: _ClassVar[int]
    CEILING_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    FIRST_USED_FIELD_NUMBER: _ClassVar[int]
    LAST_USED_FIELD_NUMBER: _ClassVar[int]
    RESET_USAGE_FIELD_NUMBER: _ClassVar[int]
    RESET_ALL_USAGE_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    CANCEL_LEASE_FIELD_NUMBER: _ClassVar[int]
    LEASE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    priority: float
    factor: float
    floor: float
    ceiling: float
    usage: float
    first_used: float
    last_used: float
    reset_usage: _common_pb2.Empty
    reset_all_usage: _common_pb2.Empty
    delete: _common_pb2.Empty
    cancel_lease: str
    lease_seconds: int
    def __init__(self, name: _Optional[str] = ..., priority: _Optional[float] = ..., factor: _Optional[float] = ..., floor: _Optional[float] = ..., ceiling: _Optional[float] = ..., usage: _Optional[float] = ..., first_used: _Optional[float] = ..., last_used: _Optional[float] = ..., reset_usage: _Optional[_Union[_common_pb2.Empty, _Mapping]] = ..., reset_all_usage: _Optional[_Union[_common_pb2.Empty, _Mapping]] = ..., delete: _Optional[_Union[_common_pb2.Empty, _Mapping]] = ..., cancel_lease: _Optional[str] = ..., lease_seconds: _Optional[int] = ...) -> None: ...
