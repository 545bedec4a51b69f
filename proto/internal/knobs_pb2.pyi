from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class KnobQuery(_message.Message):
    __slots__ = ("names", "subsystem")
    NAMES_FIELD_NUMBER: _ClassVar[int]
    SUBSYSTEM_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    subsystem: str
    def __init__(self, names: _Optional[_Iterable[str]] = ..., subsystem: _Optional[str] = ...) -> None: ...

class KnobList(_message.Message):
    __slots__ = ("knobs", "machine")
    class KnobsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Knob
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Knob, _Mapping]] = ...) -> None: ...
    KNOBS_FIELD_NUMBER: _ClassVar[int]
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    knobs: _containers.MessageMap[str, Knob]
    machine: str
    def __init__(self, knobs: _Optional[_Mapping[str, Knob]] = ..., machine: _Optional[str] = ...) -> None: ...

class Knob(_message.Message):
    __slots__ = ("name", "written", "expanded", "source", "line", "fault")
    NAME_FIELD_NUMBER: _ClassVar[int]
    WRITTEN_FIELD_NUMBER: _ClassVar[int]
    EXPANDED_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    name: str
    written: bytes
    expanded: bytes
    source: bytes
    line: int
    fault: bytes
    def __init__(self, name: _Optional[str] = ..., written: _Optional[bytes] = ..., expanded: _Optional[bytes] = ..., source: _Optional[bytes] = ..., line: _Optional[int] = ..., fault: _Optional[bytes] = ...) -> None: ...
