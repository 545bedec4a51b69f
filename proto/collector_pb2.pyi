from condorlet.proto import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class UpdateRequest(_message.Message):
    __slots__ = ("source", "incarnation", "sequence", "base", "ads", "removed", "lifetime", "secret")
    class AdsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _common_pb2.Ad
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ...) -> None: ...
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    ADS_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    LIFETIME_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    source: str
    incarnation: int
    sequence: int
    base: int
    ads: _containers.MessageMap[str, _common_pb2.Ad]
    removed: _containers.RepeatedScalarFieldContainer[str]
    lifetime: float
    secret: str
    def __init__(self, source: _Optional[str] = ..., incarnation: _Optional[int] = ..., sequence: _Optional[int] = ..., base: _Optional[int] = ..., ads: _Optional[_Mapping[str, _common_pb2.Ad]] = ..., removed: _Optional[_Iterable[str]] = ..., lifetime: _Optional[float] = ..., secret: _Optional[str] = ...) -> None: ...

class UpdateReply(_message.Message):
    __slots__ = ("resend", "ignores_jobs")
    RESEND_FIELD_NUMBER: _ClassVar[int]
    IGNORES_JOBS_FIELD_NUMBER: _ClassVar[int]
    resend: bool
    ignores_jobs: bool
    def __init__(self, resend: _Optional[bool] = ..., ignores_jobs: _Optional[bool] = ...) -> None: ...

class FindRequest(_message.Message):
    __slots__ = ("type", "query")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    type: str
    query: _common_pb2.Query
    def __init__(self, type: _Optional[str] = ..., query: _Optional[_Union[_common_pb2.Query, _Mapping]] = ...) -> None: ...

class AdPage(_message.Message):
    __slots__ = ("now", "ads")
    NOW_FIELD_NUMBER: _ClassVar[int]
    ADS_FIELD_NUMBER: _ClassVar[int]
    now: float
    ads: _containers.RepeatedCompositeFieldContainer[_common_pb2.Ad]
    def __init__(self, now: _Optional[float] = ..., ads: _Optional[_Iterable[_Union[_common_pb2.Ad, _Mapping]]] = ...) -> None: ...

class ChangesRequest(_message.Message):
    __slots__ = ("cursor", "ignores_jobs")
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    IGNORES_JOBS_FIELD_NUMBER: _ClassVar[int]
    cursor: str
    ignores_jobs: bool
    def __init__(self, cursor: _Optional[str] = ..., ignores_jobs: _Optional[bool] = ...) -> None: ...

class ChangesPage(_message.Message):
    __slots__ = ("cursor", "reset", "changes")
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    cursor: str
    reset: bool
    changes: _containers.RepeatedCompositeFieldContainer[SlotChange]
    def __init__(self, cursor: _Optional[str] = ..., reset: _Optional[bool] = ..., changes: _Optional[_Iterable[_Union[SlotChange, _Mapping]]] = ...) -> None: ...

class SlotChange(_message.Message):
    __slots__ = ("node", "key", "ad")
    NODE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    AD_FIELD_NUMBER: _ClassVar[int]
    node: str
    key: str
    ad: _common_pb2.Ad
    def __init__(self, node: _Optional[str] = ..., key: _Optional[str] = ..., ad: _Optional[_Union[_common_pb2.Ad, _Mapping]] = ...) -> None: ...
