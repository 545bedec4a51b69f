from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Conditions(_message.Message):
    __slots__ = ("offset", "final_offset", "cut_off")
    class CutOffEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    FINAL_OFFSET_FIELD_NUMBER: _ClassVar[int]
    CUT_OFF_FIELD_NUMBER: _ClassVar[int]
    offset: float
    final_offset: float
    cut_off: _containers.ScalarMap[str, str]
    def __init__(self, offset: _Optional[float] = ..., final_offset: _Optional[float] = ..., cut_off: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Settled(_message.Message):
    __slots__ = ("now", "activity", "next_offset")
    NOW_FIELD_NUMBER: _ClassVar[int]
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    NEXT_OFFSET_FIELD_NUMBER: _ClassVar[int]
    now: float
    activity: int
    next_offset: float
    def __init__(self, now: _Optional[float] = ..., activity: _Optional[int] = ..., next_offset: _Optional[float] = ...) -> None: ...

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Retirement(_message.Message):
    __slots__ = ("jobs", "has_reports")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    HAS_REPORTS_FIELD_NUMBER: _ClassVar[int]
    jobs: int
    has_reports: bool
    def __init__(self, jobs: _Optional[int] = ..., has_reports: _Optional[bool] = ...) -> None: ...

class Ad(_message.Message):
    __slots__ = ("json",)
    JSON_FIELD_NUMBER: _ClassVar[int]
    json: str
    def __init__(self, json: _Optional[str] = ...) -> None: ...

class JobId(_message.Message):
    __slots__ = ("cluster", "proc")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    PROC_FIELD_NUMBER: _ClassVar[int]
    cluster: int
    proc: int
    def __init__(self, cluster: _Optional[int] = ..., proc: _Optional[int] = ...) -> None: ...

class Query(_message.Message):
    __slots__ = ("constraint", "projection", "limit")
    CONSTRAINT_FIELD_NUMBER: _ClassVar[int]
    PROJECTION_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    constraint: str
    projection: _containers.RepeatedScalarFieldContainer[str]
    limit: int
    def __init__(self, constraint: _Optional[str] = ..., projection: _Optional[_Iterable[str]] = ..., limit: _Optional[int] = ...) -> None: ...

class Cause(_message.Message):
    __slots__ = ("daemon", "rule", "expression", "values")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    DAEMON_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    EXPRESSION_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    daemon: str
    rule: str
    expression: str
    values: _containers.ScalarMap[str, str]
    def __init__(self, daemon: _Optional[str] = ..., rule: _Optional[str] = ..., expression: _Optional[str] = ..., values: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Origin(_message.Message):
    __slots__ = ("attribute", "clause", "source", "first_proc")
    ATTRIBUTE_FIELD_NUMBER: _ClassVar[int]
    CLAUSE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    FIRST_PROC_FIELD_NUMBER: _ClassVar[int]
    attribute: str
    clause: str
    source: str
    first_proc: int
    def __init__(self, attribute: _Optional[str] = ..., clause: _Optional[str] = ..., source: _Optional[str] = ..., first_proc: _Optional[int] = ...) -> None: ...
