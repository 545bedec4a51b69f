from condorlet.proto import common_pb2 as _common_pb2
from condorlet.proto.internal import knobs_pb2 as _knobs_pb2
from condorlet.proto import startd_pb2 as _startd_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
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
