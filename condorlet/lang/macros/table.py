"""The table of macros, and their lazy expansion."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from condorlet.errors import InputError, Place
from condorlet.lang.macros.limits import MAX_LOOKUPS, MAX_MACRO_DEPTH, MAX_VALUE_LENGTH
from condorlet.lang.macros.template import (
    NAME,
    Macro,
    MacroCall,
    MacroFault,
    Reference,
    Template,
    parse_template,
    rewrite,
)
from condorlet.lang.text import trim

if TYPE_CHECKING:
    from random import Random

    from condorlet.classad import ClassAd

_TOO_LONG = f"the value grows past the limit of {MAX_VALUE_LENGTH >> 20} MiB"


class Expansion(NamedTuple):
    """An expanded text, the lower-case names that it looked up, and whether it may differ next time."""

    text: str
    reads: frozenset[str]
    random: bool


class Macros:
    """Definitions by case-insensitive name.

    A name is looked up in `live`, then among the definitions, then with `fallback`.
    """

    def __init__(
        self,
        *,
        environ: Mapping[str, str] | None = None,
        folder: Path | None = None,
        fallback: Callable[[str], str | None] | None = None,
        now: float = 0,
        seed: int | str | None = None,
    ) -> None:
        self.environ = environ or {}
        self.folder = folder
        """What relative paths start from, in `$Ff()` and `include`. None leaves them relative."""
        self.now = now
        self.ad: ClassAd | None = None
        """The ad in which `$EVAL()` evaluates."""
        self.is_strict = False
        """Whether a function that HTCondor would misread is an error. Otherwise it works, with a warning."""
        self.live: dict[str, str] = {}
        """Values that change from job to job, by lower-case name. Write to it directly."""
        self.used: set[str] = set()
        """Every name that `value` or an expansion has looked up, in lower case."""
        self.warnings: list[str] = []
        self.definitions: dict[str, Macro] = {}
        """The definitions by lower-case name, in order of first definition."""
        self._fallback = fallback
        self._seed = seed
        self._random: Random | None = None

    def __iter__(self) -> Iterator[Macro]:
        return iter(self.definitions.values())

    def __contains__(self, name: str) -> bool:
        return name.lower() in self.definitions

    def find(self, name: str) -> Macro | None:
        """The definition in force, without counting it as used."""
        key = name.lower()
        if key in self.live:
            return Macro(name, self.live[key])
        found = self.definitions.get(key)
        if found is None and self._fallback and (value := self._fallback(name)) is not None:
            return Macro(name, value)
        return found

    def set(self, name: str, value: str, place: Place | None = None) -> None:
        """Define a macro. Where the value mentions the macro itself, it means the value until now."""
        if "$" in value:
            value = self._without_self_reference(name, value, place)
        if len(value) > MAX_VALUE_LENGTH:
            raise InputError(place, f"{name}: {_TOO_LONG}")
        earlier = self.definitions.get(name.lower())
        self.definitions[name.lower()] = Macro(earlier.name if earlier else name, value, place)

    def value(self, name: str) -> str | None:
        """The macro's expanded value, which may be empty; None if it is not defined."""
        key, macro = name.lower(), self.find(name)
        if key != "dollar" and (macro is None or "$" not in macro.value):
            self.used.add(key)
            return macro.value if macro else None
        expander = Expander(self, None)
        return expander.run(lambda: expander.lookup(name))

    def expand(self, text: str, place: Place | None = None) -> str:
        """The text with its macros expanded. `$$(...)` is left for match time."""
        if "$" not in text:
            return text
        expander = Expander(self, place)
        return expander.run(lambda: expander.text(text)) or ""

    def trace(self, text: str, place: Place | None = None) -> Expansion:
        """Like `expand`, and tells what the result depends on. For a macro, trace `$(name)`."""
        expander = Expander(self, place)
        result = expander.run(lambda: expander.text(text)) or ""
        return Expansion(result, frozenset(expander.reads), expander.is_random)

    def warn(self, place: Place | None, message: str) -> None:
        text = f"{place}: {message}" if place else message
        if text not in self.warnings:
            self.warnings.append(text)

    def random(self) -> "Random":
        if self._random is None:
            from random import Random

            self._random = Random(self._seed)
        return self._random

    def own_names(self, name: str) -> tuple[str, ...]:
        """The lower-case names by which a definition of `name` refers to itself."""
        return (name.lower(),)

    def _without_self_reference(self, name: str, value: str, place: Place | None) -> str:
        own = self.own_names(name)
        lowered = value.lower()
        if not any(key in lowered for key in own):
            return value
        length = 0

        def earlier(part: Reference | MacroCall) -> str | None:
            nonlocal length
            if isinstance(part, MacroCall):
                subject = rewrite(part.arguments, lambda _: None).partition(",")[0].strip().lower()
                takes_name = part.function != "ENV"
                return self.expand(part.source, place) if takes_name and subject in own else None
            if part.key not in own:
                return None
            found = self.find(part.key)
            text = found.value if found and found.value else rewrite(part.default or (), earlier)
            length += len(text)
            if length > MAX_VALUE_LENGTH:
                raise MacroFault(_TOO_LONG)
            return text

        try:
            return trim(rewrite(parse_template(value), earlier))
        except MacroFault as fault:
            raise InputError(place, f"{name}: {fault}") from None


class Expander:
    """One expansion under way: what it has read, and the macros that it is inside."""

    __slots__ = ("_inside", "_lookups", "_place", "is_random", "macros", "reads")

    def __init__(self, macros: Macros, place: Place | None) -> None:
        self.macros = macros
        self.reads: set[str] = set()
        self.is_random = False
        self._place = place
        self._inside: list[Macro] = []
        self._lookups = 0

    def run(self, work: Callable[[], str | None]) -> str | None:
        try:
            return work()
        except MacroFault as fault:
            raise InputError(self.place(), *fault.args) from None
        except RecursionError:
            raise InputError(self.place(), "macros are nested too deeply") from None
        finally:
            self.macros.used |= self.reads

    def place(self) -> Place | None:
        """The innermost line that is being expanded."""
        return next((macro.place for macro in reversed(self._inside) if macro.place), self._place)

    def text(self, text: str) -> str:
        return self._template(parse_template(text)) if "$" in text else text

    def lookup(self, name: str) -> str | None:
        key = name.lower()
        self.reads.add(key)
        self._lookups += 1
        if self._lookups > MAX_LOOKUPS:
            raise MacroFault(f"{self._outermost()} needs more than {MAX_LOOKUPS:,} macro look-ups")
        macro = self.macros.find(name)
        if macro is None:
            return "$" if key == "dollar" else None
        return self.within(macro) if "$" in macro.value else macro.value

    def within(self, macro: Macro) -> str:
        """Expand a macro's value, unless that leads back to the macro."""
        if macro in self._inside:
            cycle = [*self._inside[self._inside.index(macro) :], macro]
            names = " -> ".join(step.name for step in cycle)
            raise MacroFault(f"{macro.name} is defined in terms of itself: {names}")
        if len(self._inside) >= MAX_MACRO_DEPTH:
            raise MacroFault(f"{self._outermost()} goes through more than {MAX_MACRO_DEPTH} macros")
        self._inside.append(macro)
        text = self._template(parse_template(macro.value))
        self._inside.pop()  # Not after a fault, whose place is read from here.
        return text

    def _outermost(self) -> str:
        return f"$({self._inside[0].name})" if self._inside else "the value"

    def _template(self, template: Template) -> str:
        pieces = []
        length = 0
        for part in template:
            if isinstance(part, str):
                piece = part
            elif isinstance(part, Reference):
                piece = self._reference(part)
            elif isinstance(part, MacroCall):
                piece = self._call(part)
            else:
                self._warn(
                    f"{part.source} is left as it is: a default may hold only letters, digits, "
                    "spaces and _ . / , : \\. Put the default in a macro of its own."
                )
                piece = f"$({self._template(part.inside)})"
            length += len(piece)
            if length > MAX_VALUE_LENGTH:
                raise MacroFault(f"{self._outermost()}: {_TOO_LONG}")
            pieces.append(piece)
        return "".join(pieces)

    def _reference(self, reference: Reference) -> str:
        name = reference.key or self._template(reference.name)
        if not reference.key and not NAME.fullmatch(name):
            default = "" if reference.default is None else ":" + self._template(reference.default)
            return f"$({name}{default})"
        value = self.lookup(name)
        if value or reference.default is None:
            return value or ""
        # Only an empty definition gives way to the default, not one that expands to nothing.
        found = self.macros.find(name)
        return "" if found and found.value else self._template(reference.default)

    def _call(self, call: MacroCall) -> str:
        from condorlet.lang.macros.functions import apply

        if ")" in call.source[:-1]:
            cause = f"HTCondor ends {call.source} at its first closing bracket"
            fix = "Put what is inside in a macro, and give that macro's bare name."
            if self.macros.is_strict:
                raise MacroFault(cause, fix)
            self._warn(f"{cause}, so it works only here. {fix}")
        arguments = self._template(call.arguments)
        try:
            return apply(call.function, arguments, self)
        except ValueError as error:
            raise MacroFault(f"{call.source}: {error}") from None

    def _warn(self, message: str) -> None:
        self.macros.warn(self.place(), message)
