"""Fills in what a file lacks when it is checked far from where it is submitted, and notes each guess."""

import re

from condorlet.analysis.check import sampling
from condorlet.analysis.check.findings import Code, Finding, note
from condorlet.lang.codes import UNIVERSES, Universe
from condorlet.lang.macros import Macro, Macros
from condorlet.lang.submit.items import Queue
from condorlet.lang.submit.statements import Batch, Statements

_GUESS = "1"
_NO_DEFAULT = re.compile(r"(?<!\$)\$(?:INT|REAL)?\((\w+)[,)]")
_IMAGES = ("container_image", "docker_image")
_NEEDED = ("executable", *_IMAGES)


class Assumptions:
    def __init__(self, statements: Statements, *, may_guess: bool) -> None:
        self.notes: list[Finding] = []
        self.guessed: dict[str, Macro] = {}
        """The macros that a DAG or a command line would have given."""
        self._statements = statements
        self._may_guess = may_guess

    def completed(self, batch: Batch) -> Batch:
        """The batch, with at least one job and with every macro that its jobs need."""
        queue, definitions = batch.queue, dict(batch.definitions)
        if not queue.size:
            queue = queue._replace(repeats=1) if queue.rows else Queue(queue.place, 1)
        batch = Batch(queue, definitions)
        macros = self._statements.macros_of(batch)
        universe = (macros.value("universe") or "").strip().lower()
        if is_other := UNIVERSES.get(universe, Universe.VANILLA) is not Universe.VANILLA:
            place = definitions.pop("universe").place or queue.place
            self.notes.append(note(Code.ASSUMED, place, f"A {universe} job is played as a vanilla one."))
        if is_other or any(image in definitions for image in _IMAGES):
            definitions.setdefault("executable", Macro("executable", "/bin/true"))
        self._guess(queue, macros)
        return batch

    def _guess(self, queue: Queue, macros: Macros) -> None:
        pending = [
            macro for key, macro in macros.definitions.items() if sampling.is_policy(key) or key in _NEEDED
        ]
        seen = {*sampling.PER_JOB, "dollar", *map(str.lower, queue.variables)}
        while pending:
            user = pending.pop()
            for name in _NO_DEFAULT.findall(sampling.STRING.sub("", user.value)):
                if (key := name.lower()) in seen:
                    continue
                if found := macros.find(name):
                    seen.add(key)
                    pending.append(found)
                    continue
                # A command that is nothing but an empty macro is simply absent, as submit would have it.
                is_optional = user.value == f"$({name})" and user.name.lower() not in _NEEDED
                is_guessed = self._may_guess and not (is_optional and sampling.is_policy(user.name))
                if is_guessed:
                    macros.definitions[key] = self.guessed[key] = Macro(name, _GUESS)
                message = (
                    f"$({name}) is not defined, so it is taken to be {_GUESS if is_guessed else 'empty'}."
                )
                fix = f"To give it a value, add {name}=VALUE to the command line."
                self.notes.append(note(Code.ASSUMED, user.place or queue.place, message, fix))
