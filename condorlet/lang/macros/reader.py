"""Reads statements in order, carries out those of the macro language, and hands back the rest."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from condorlet.errors import InputError, Place
from condorlet.lang.macros.conditionals import ComplexCondition, Templates, simple_condition
from condorlet.lang.macros.decoding import Line
from condorlet.lang.macros.limits import MAX_INCLUDE_DEPTH, MAX_INCLUDES
from condorlet.lang.macros.lines import logical_lines
from condorlet.lang.macros.pasted import as_typed, doubt_about
from condorlet.lang.macros.sources import Output, Sources
from condorlet.lang.macros.table import Macros
from condorlet.lang.macros.template import NAME
from condorlet.lang.macros.uses import fill_arguments, parse_uses
from condorlet.lang.text import trim, words

_ASSIGNMENT = re.compile(r"((?:\$\w*\([^\s=)]{0,200}\)|[^\s=@:])++)\s*(@?)=\s*(.*)", re.DOTALL | re.ASCII)
_BRANCH = re.compile(r"(if|elif|else|endif)(?![\w.])(?!\s*@?=)\s*(.*)", re.IGNORECASE | re.ASCII)
_DIRECTIVE = re.compile(r"@?(include|use|error|warning)(\s[^:=]*)?:\s*(.*)", re.IGNORECASE | re.ASCII)


def is_own_statement(text: str) -> bool:
    """Whether the line is the macro language's own, so that a Reader would not hand it back."""
    return any(form.fullmatch(text) for form in (_ASSIGNMENT, _BRANCH, _DIRECTIVE))


def check_nesting(lines: list[Line]) -> None:
    """Raise if an `if` or a block is not closed, with no statement carried out."""
    place = lines[0].place
    skipped = [Line("if true", place), Line("else", place), *lines, Line("endif", place)]
    list(Reader(Macros()).read(skipped, place.source))


class _OpenIf:
    """An `if` whose `endif` is still to come."""

    def __init__(self, place: Place, decided: bool) -> None:
        self.place = place
        self.decided = decided
        self.active = False
        self.after_else = False


class _Input:
    """A file, command output or template that is being read."""

    def __init__(self, lines: Iterable[Line], name: str, path: Path | None) -> None:
        self.lines = iter(lines)
        self.name = name
        self.path = path
        self.branches: list[_OpenIf] = []


class Reader:
    """Fills `macros` from texts.

    job_attributes: `+Name = x` defines `MY.Name`, and `-Name` empties it.
    templates: finds the text for `use CATEGORY : name`.
    decide: is given each condition that is not simple. It returns its truth or raises.
    beside: a relative `include` is looked for beside the including file first.
    """

    def __init__(
        self,
        macros: Macros,
        *,
        job_attributes: bool = False,
        templates: Templates = lambda category, name: None,
        decide: Callable[[ComplexCondition], bool] | None = None,
        beside: bool = False,
        sources: Sources | None = None,
    ) -> None:
        self._macros = macros
        self._job_attributes = job_attributes
        self._templates = templates
        self._decide = decide
        self._beside = beside
        self._sources = sources or Sources()
        self._texts: list[_Input] = []
        self._includes = 0
        self._pasted: set[tuple[str, str]] = set()
        self.files: list[str] = []
        """The files and commands read so far, in order."""

    def read(self, text: str | Iterable[Line], source: str, path: Path | None = None) -> Iterator[Line]:
        """The lines that are not the macro language's own. `path` is the file that the text is from."""
        current = _Input(logical_lines(text, source) if isinstance(text, str) else text, source, path)
        self._texts.append(current)
        try:
            while line := next(current.lines, None):
                yield from self._statement(line, current)
            if current.branches:
                raise InputError(current.branches[-1].place, 'this "if" has no "endif"')
        finally:
            self._texts.remove(current)

    def next_line(self) -> Line | None:
        """Take the next line of the file being read, as data. None at its end."""
        return next(self._texts[-1].lines, None)

    def include(self, name: str, place: Place | None, *, optional: bool = False) -> Iterator[Line]:
        """Read a file, or the output of a command if the name ends with `|`."""
        if name.endswith("|"):
            return self._include_output(trim(name[:-1]), place, optional)
        path = self._locate(name)
        if optional and not self._sources.exists(path):
            return iter(())
        label = str(path) if self._beside else name
        return self._nested(self._sources.file(path, place, label), label, path, place)

    def _locate(self, name: str) -> Path:
        including = next((text.path for text in reversed(self._texts) if text.path), None)
        if self._beside and including and self._sources.exists(including.parent / name):
            return including.parent / name
        return Path(self._macros.folder or "", name)

    def _statement(self, line: Line, current: _Input) -> Iterable[Line]:
        line = self._as_typed(line)
        if found := _BRANCH.fullmatch(line.text):
            self._branch(found[1].lower(), found[2], line, current)
            return ()
        assignment = _ASSIGNMENT.fullmatch(line.text)
        block = self._block(assignment[3].strip(), line.place) if assignment and assignment[2] else None
        if current.branches and not current.branches[-1].active:
            return ()
        if assignment:
            if doubt := doubt_about(assignment[3]):
                self._macros.warn(line.place, doubt)
            value = assignment[3] if block is None else "\n".join(part.text for part in block)
            return () if self._assign(assignment[1], value, line.place) else (line,)
        if found := _DIRECTIVE.fullmatch(line.text):
            options = words(self._macros.expand(found[2] or "", line.place))
            return self._directive(found[1].lower(), options, found[3], line.place)
        if self._job_attributes and re.fullmatch(r"-\w+", line.text):
            self._macros.set(f"MY.{line.text[1:]}", "", line.place)
            return ()
        return (line,)

    def _as_typed(self, line: Line) -> Line:
        """The line without pasted characters. They recur in most lines, so each file is warned of once."""
        line, warning = as_typed(line)
        if warning and (line.place.source, warning) not in self._pasted:
            self._pasted.add((line.place.source, warning))
            self._macros.warn(line.place, warning)
        return line

    def _assign(self, name: str, value: str, place: Place) -> bool:
        name = self._macros.expand(name, place)
        if self._job_attributes and name.startswith("+") and len(name) > 1:
            name = f"MY.{name[1:]}"
        if not name or not NAME.fullmatch(name):
            return False
        self._macros.set(name, value, place)
        return True

    def _block(self, tag: str, place: Place) -> list[Line]:
        lines: list[Line] = []
        while line := self.next_line():
            if as_typed(line)[0].text == f"@{tag}":
                return lines
            lines.append(line)
        raise InputError(place, f'this block is never closed: no line reads "@{tag}"')

    def _branch(self, keyword: str, condition: str, line: Line, current: _Input) -> None:
        branches = current.branches
        if keyword == "if":
            branches.append(_OpenIf(line.place, decided=bool(branches) and not branches[-1].active))
        elif not branches:
            raise InputError(line.place, f'this "{keyword}" has no "if"')
        if keyword in ("else", "endif") and condition and not condition.startswith("#"):
            fix = ' For "else if", write "elif".' if keyword == "else" else ""
            self._macros.warn(line.place, f'"{condition}" after "{keyword}" is ignored.{fix}')
        if keyword == "endif":
            branches.pop()
            return
        branch = branches[-1]
        if branch.after_else:
            raise InputError(line.place, f'this "{keyword}" comes after the "else"')
        branch.after_else = keyword == "else"
        branch.active = not branch.decided and (branch.after_else or self._holds(condition, line, current))
        branch.decided |= branch.active

    def _holds(self, condition: str, line: Line, current: _Input) -> bool:
        if not condition:
            raise InputError(line.place, "the condition is missing")
        text = self._macros.expand(condition, line.place).strip()
        truth = simple_condition(text, line.place, self._macros, self._templates)
        if truth is not None:
            return truth
        question = ComplexCondition(text, line.place, lambda: _branches_ahead(condition, current))
        if self._decide is None:
            raise question.refusal()
        return self._decide(question)

    def _directive(self, keyword: str, options: list[str], rest: str, place: Place) -> Iterable[Line]:
        if keyword == "use":
            return self._use(" ".join(options), rest, place)
        rest = trim(self._macros.expand(rest, place))
        if keyword == "include":
            return self._include(options, rest, place)
        if keyword == "error":
            raise InputError(place, rest or 'stopped by "error"')
        self._macros.warn(place, rest)
        return ()

    def _include(self, options: list[str], target: str, place: Place) -> Iterable[Line]:
        form = re.fullmatch(r"(?i)(ifexists? ?)?(?:(command|output)(?: into (.+))?)?", " ".join(options))
        if not form or not target:
            fix = "Write: include [ifexist] [command [into FILE]] : TARGET"
            raise InputError(place, 'this "include" cannot be understood', fix)
        optional, command, cache = form.groups()
        if not command:
            return self.include(target, place, optional=bool(optional))
        command = trim(target.removesuffix("|"))
        if not cache:
            return self._include_output(command, place, bool(optional))
        if not self._sources.exists(self._locate(cache)):
            text, status = self._run(command, place, bool(optional))
            if status == 0:
                self._sources.keep(self._locate(cache), text, place)
            elif not optional:
                raise InputError(place, f'"{command}" failed with exit status {status}')
        return self.include(cache, place, optional=bool(optional))

    def _include_output(self, command: str, place: Place | None, optional: bool) -> Iterator[Line]:
        text, status = self._run(command, place, optional)
        if status and not optional:
            self._macros.warn(
                place, f'"{command}" failed with exit status {status}. Its output is still read.'
            )
        return iter(()) if status is None else self._nested(text, f"{command} |", None, place)

    def _run(self, command: str, place: Place | None, optional: bool) -> Output:
        output = self._sources.output(command, place, self._macros.folder, self._macros.environ)
        if output.status is None and not optional:
            raise InputError(place, f'cannot run "{command}": {output.text}')
        return output

    def _use(self, category: str, rest: str, place: Place) -> Iterator[Line]:
        if not category or not rest:
            raise InputError(place, 'this "use" cannot be understood', "Write: use CATEGORY : TEMPLATE")
        for name, arguments in parse_uses(self._macros.expand(rest, place), place):
            template = self._templates(category, name)
            if template is None:
                yield Line(f"use {category} : {name}", place)
                continue
            lines = logical_lines(fill_arguments(template, arguments), "")
            self._enter(f"use {category} : {name}", None, place)
            yield from self.read((Line(line.text, place) for line in lines), f"use {category} : {name}")

    def _nested(self, text: str, name: str, path: Path | None, place: Place | None) -> Iterator[Line]:
        self._enter(name, path, place)
        self.files.append(name)
        return self.read(text, name, path)

    def _enter(self, name: str, path: Path | None, place: Place | None) -> None:
        """Enforce the include limits. A file may include itself in an `if`, so only depth shows a cycle."""
        self._includes += 1
        if self._includes > MAX_INCLUDES:
            raise InputError(place, f"more than {MAX_INCLUDES:,} files and templates are included")
        if len(self._texts) <= MAX_INCLUDE_DEPTH:
            return
        chain = [*(text.name for text in self._texts), name]
        identities = [os.path.realpath(text.path) if text.path else text.name for text in self._texts]
        identity = os.path.realpath(path) if path else name
        if identity not in identities:
            raise InputError(place, f"includes are nested more than {MAX_INCLUDE_DEPTH} deep")
        cycle = chain[len(identities) - 1 - identities[::-1].index(identity) :]
        raise InputError(place, f"{name} includes itself: {' -> '.join(cycle)}")


def _branches_ahead(condition: str, current: _Input) -> list[tuple[str, list[Line]]]:
    ahead = list(current.lines)
    current.lines = iter(ahead)
    branches: list[tuple[str, list[Line]]] = [(condition, [])]
    depth = 0
    for line in ahead:
        found = _BRANCH.fullmatch((line := as_typed(line)[0]).text)
        keyword = found[1].lower() if found else ""
        depth += (keyword == "if") - (keyword == "endif")
        if depth < 0:
            break
        if found and depth == 0 and keyword in ("elif", "else"):
            branches.append((found[2] if keyword == "elif" else "", []))
        else:
            branches[-1][1].append(line)
    return branches
