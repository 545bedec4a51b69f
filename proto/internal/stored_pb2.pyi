from condorlet.proto import claims_pb2 as _claims_pb2
from condorlet.proto import schedd_pb2 as _schedd_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StoredAttempt(_message.Message):
    __slots__ = ("id", "claim", "node", "address", "incarnation", "autocluster", "lease", "reused", "number", "slot", "requested", "provisioned", "reports", "executing", "disconnected", "usage", "stop", "hard", "deferred", "suspended")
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
    ID_FIELD_NUMBER: _ClassVar[int]
    CLAIM_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    AUTOCLUSTER_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    REUSED_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    REQUESTED_FIELD_NUMBER: _ClassVar[int]
    PROVISIONED_FIELD_NUMBER: _ClassVar[int]
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    EXECUTING_FIELD_NUMBER: _ClassVar[int]
    DISCONNECTED_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    HARD_FIELD_NUMBER: _ClassVar[int]
    DEFERRED_FIELD_NUMBER: _ClassVar[int]
    SUSPENDED_FIELD_NUMBER: _ClassVar[int]
    id: int
    claim: str
    node: str
    address: str
    incarnation: int
    autocluster: int
    lease: float
    reused: bool
    number: int
    slot: str
    requested: _containers.ScalarMap[str, float]
    provisioned: _containers.ScalarMap[str, float]
    reports: int
    executing: bool
    disconnected: bool
    usage: _claims_pb2.Usage
    stop: _schedd_pb2.JobEvent
    hard: bool
    deferred: _containers.RepeatedCompositeFieldContainer[_schedd_pb2.JobEvent]
    suspended: bool
    def __init__(self, id: _Optional[int] = ..., claim: _Optional[str] = ..., node: _Optional[str] = ..., address: _Optional[str] = ..., incarnation: _Optional[int] = ..., autocluster: _Optional[int] = ..., lease: _Optional[float] = ..., reused: _Optional[bool] = ..., number: _Optional[int] = ..., slot: _Optional[str] = ..., requested: _Optional[_Mapping[str, float]] = ..., provisioned: _Optional[_Mapping[str, float]] = ..., reports: _Optional[int] = ..., executing: _Optional[bool] = ..., disconnected: _Optional[bool] = ..., usage: _Optional[_Union[_claims_pb2.Usage, _Mapping]] = ..., stop: _Optional[_Union[_schedd_pb2.JobEvent, _Mapping]] = ..., hard: _Optional[bool] = ..., deferred: _Optional[_Iterable[_Union[_schedd_pb2.JobEvent, _Mapping]]] = ..., suspended: _Optional[bool] = ...) -> None: ...
