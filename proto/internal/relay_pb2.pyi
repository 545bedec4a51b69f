from condorlet.proto import common_pb2 as _common_pb2
from condorlet.proto.internal import knobs_pb2 as _knobs_pb2
from condorlet.proto import startd_pb2 as _startd_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class NodeName(_message.Message):
    __slots__ = ("node",)
    NODE_FIELD_NUMBER: _ClassVar[int]
    node: str
    def __init__(self, node: _Optional[str] = ...) -> None: ...

class RelayedVacate(_message.Message):
    __slots__ = ("node", "request")
    NODE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    node: str
    request: _startd_pb2.VacateRequest
    def __init__(self, node: _Optional[str] = ..., request: _Optional[_Union[_startd_pb2.VacateRequest, _Mapping]] = ...) -> None: ...

class RelayedDrain(_message.Message):
    __slots__ = ("node", "request")
    NODE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    node: str
    request: _startd_pb2.DrainRequest
    def __init__(self, node: _Optional[str] = ..., request: _Optional[_Union[_startd_pb2.DrainRequest, _Mapping]] = ...) -> None: ...

class RelayedKnobs(_message.Message):
    __slots__ = ("node", "request")
    NODE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    node: str
    request: _knobs_pb2.KnobQuery
    def __init__(self, node: _Optional[str] = ..., request: _Optional[_Union[_knobs_pb2.KnobQuery, _Mapping]] = ...) -> None: ...

class RelayedTail(_message.Message):
    __slots__ = ("node", "request")
    NODE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    node: str
    request: _startd_pb2.TailRequest
    def __init__(self, node: _Optional[str] = ..., request: _Optional[_Union[_startd_pb2.TailRequest, _Mapping]] = ...) -> None: ...

class Window(_message.Message):
    __slots__ = ("rows", "columns")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    rows: int
    columns: int
    def __init__(self, rows: _Optional[int] = ..., columns: _Optional[int] = ...) -> None: ...

class SessionRequest(_message.Message):
    __slots__ = ("job", "command", "shells", "window", "term", "caller", "owner", "node_secret")
    JOB_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    SHELLS_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    TERM_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    NODE_SECRET_FIELD_NUMBER: _ClassVar[int]
    job: _common_pb2.JobId
    command: str
    shells: _containers.RepeatedScalarFieldContainer[str]
    window: Window
    term: str
    caller: str
    owner: str
    node_secret: str
    def __init__(self, job: _Optional[_Union[_common_pb2.JobId, _Mapping]] = ..., command: _Optional[str] = ..., shells: _Optional[_Iterable[str]] = ..., window: _Optional[_Union[Window, _Mapping]] = ..., term: _Optional[str] = ..., caller: _Optional[str] = ..., owner: _Optional[str] = ..., node_secret: _Optional[str] = ...) -> None: ...

class SessionOutput(_message.Message):
    __slots__ = ("session", "node", "not_yet", "stdout", "stderr", "exit_code")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    NOT_YET_FIELD_NUMBER: _ClassVar[int]
    STDOUT_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    session: str
    node: str
    not_yet: str
    stdout: bytes
    stderr: bytes
    exit_code: int
    def __init__(self, session: _Optional[str] = ..., node: _Optional[str] = ..., not_yet: _Optional[str] = ..., stdout: _Optional[bytes] = ..., stderr: _Optional[bytes] = ..., exit_code: _Optional[int] = ...) -> None: ...

class SessionInput(_message.Message):
    __slots__ = ("session", "node", "caller", "offset", "data", "is_last", "window")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    IS_LAST_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    session: str
    node: str
    caller: str
    offset: int
    data: bytes
    is_last: bool
    window: Window
    def __init__(self, session: _Optional[str] = ..., node: _Optional[str] = ..., caller: _Optional[str] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ..., is_last: _Optional[bool] = ..., window: _Optional[_Union[Window, _Mapping]] = ...) -> None: ...

class InputTaken(_message.Message):
    __slots__ = ("offset",)
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    offset: int
    def __init__(self, offset: _Optional[int] = ...) -> None: ...
