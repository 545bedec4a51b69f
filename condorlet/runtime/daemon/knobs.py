"""The Knobs service: tells an administrator on another machine how this daemon is configured."""

import asyncio
import os
from collections.abc import Callable

from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.lang.macros import Macro
from condorlet.proto.internal.knobs_pb2 import Knob, KnobList, KnobQuery


class KnobService:
    def __init__(self, read: Callable[[], Config]) -> None:
        self._read = read

    async def look(self, request: KnobQuery, /) -> KnobList:
        # An `include command` may take its time.
        return await asyncio.to_thread(self._look, request)

    def _look(self, request: KnobQuery) -> KnobList:
        config = self._read()
        if request.subsystem:
            config = config.scoped(request.subsystem)
        macros = config.reading().macros
        names = request.names or {*map(str.lower, config.names()), *macros.definitions}
        knobs = {name: _knob(config, name, macro) for name in names if (macro := macros.find(name))}
        return KnobList(knobs=knobs, machine=config.get("FULL_HOSTNAME"))


def _knob(config: Config, name: str, macro: Macro) -> Knob:
    knob = Knob(name=macro.name, written=os.fsencode(macro.value))
    if macro.place:
        knob.source, knob.line = os.fsencode(macro.place.source), macro.place.line
    try:
        knob.expanded = os.fsencode(config.get(name) or "")
    except InputError as error:
        knob.fault = os.fsencode(str(error))
    return knob
