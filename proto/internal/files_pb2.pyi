from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Caller(_message.Message):
    __slots__ = ("attempt", "filled_in")
    class FilledInEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    FILLED_IN_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    filled_in: _containers.ScalarMap[str, bytes]
    def __init__(self, attempt: _Optional[int] = ..., filled_in: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class FilePart(_message.Message):
    __slots__ = ("pieces", "last", "failure", "stream_starts")
    class StreamStartsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    PIECES_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    STREAM_STARTS_FIELD_NUMBER: _ClassVar[int]
    pieces: _containers.RepeatedCompositeFieldContainer[Piece]
    last: bool
    failure: Failure
    stream_starts: _containers.ScalarMap[str, int]
    def __init__(self, pieces: _Optional[_Iterable[_Union[Piece, _Mapping]]] = ..., last: _Optional[bool] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., stream_starts: _Optional[_Mapping[str, int]] = ...) -> None: ...

class Piece(_message.Message):
    __slots__ = ("name", "folder", "mode", "data", "more", "restored", "modified")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FOLDER_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    RESTORED_FIELD_NUMBER: _ClassVar[int]
    MODIFIED_FIELD_NUMBER: _ClassVar[int]
    name: bytes
    folder: bool
    mode: int
    data: bytes
    more: bool
    restored: bool
    modified: float
    def __init__(self, name: _Optional[bytes] = ..., folder: _Optional[bool] = ..., mode: _Optional[int] = ..., data: _Optional[bytes] = ..., more: _Optional[bool] = ..., restored: _Optional[bool] = ..., modified: _Optional[float] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("detail", "subcode", "code", "unread")
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    SUBCODE_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    UNREAD_FIELD_NUMBER: _ClassVar[int]
    detail: str
    subcode: int
    code: int
    unread: int
    def __init__(self, detail: _Optional[str] = ..., subcode: _Optional[int] = ..., code: _Optional[int] = ..., unread: _Optional[int] = ...) -> None: ...

class StorePart(_message.Message):
    __slots__ = ("caller", "checkpoint", "part", "repeat")
    CALLER_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    REPEAT_FIELD_NUMBER: _ClassVar[int]
    caller: Caller
    checkpoint: int
    part: FilePart
    repeat: bool
    def __init__(self, caller: _Optional[_Union[Caller, _Mapping]] = ..., checkpoint: _Optional[int] = ..., part: _Optional[_Union[FilePart, _Mapping]] = ..., repeat: _Optional[bool] = ...) -> None: ...

class StoreReply(_message.Message):
    __slots__ = ("failure",)
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    failure: Failure
    def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class StreamChunk(_message.Message):
    __slots__ = ("caller", "name", "offset", "data", "sync")
    CALLER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    SYNC_FIELD_NUMBER: _ClassVar[int]
    caller: Caller
    name: str
    offset: int
    data: bytes
    sync: bool
    def __init__(self, caller: _Optional[_Union[Caller, _Mapping]] = ..., name: _Optional[str] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ..., sync: _Optional[bool] = ...) -> None: ...

class StreamReply(_message.Message):
    __slots__ = ("size", "failure")
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    size: int
    failure: Failure
    def __init__(self, size: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class ProgressReply(_message.Message):
    __slots__ = ("idle_seconds",)
    IDLE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    idle_seconds: float
    def __init__(self, idle_seconds: _Optional[float] = ...) -> None: ...
