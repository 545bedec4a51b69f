"""`htcondor2.Submit`: a submit description as a mapping, and the jobs that it stands for."""

from __future__ import annotations

import itertools
import re
import warnings
from collections.abc import Iterable, Iterator, MutableMapping
from pathlib import Path, PurePath

from condorlet.bindings import backend
from condorlet.bindings.ads import ClassAd
from condorlet.bindings.enums import SubmitMethod
from condorlet.bindings.errors import HTCondorException, Unpicklable, reported_as, require
from condorlet.bindings.lacking import with_lacking
from condorlet.client.environment import user_name
from condorlet.dagman.scripted import NodeScripts
from condorlet.dagman.submission import prepare_dag
from condorlet.errors import InputError, Place
from condorlet.lang.dag.graph import Graph
from condorlet.lang.dag.options import options_from
from condorlet.lang.dag.reader import ALL_NODES
from condorlet.lang.macros import Line, Macros, Reader, logical_lines
from condorlet.lang.macros.sources import Sources
from condorlet.lang.submit import Description, read_submit
from condorlet.lang.submit.items import Queue, read_queue
from condorlet.lang.submit.statements import TooManyJobs, built_in_macro, submit_template
from condorlet.lang.text import trim

ItemData = Iterator[str] | Iterator[dict[str, str]]

_LABEL = "<Submit>"
_PLACE = Place(_LABEL)
_QUEUE = re.compile(r"queue(?:\s+(.*))?", re.IGNORECASE | re.DOTALL | re.ASCII)
_LOST_BY_HTCONDOR = re.compile(r"[ \t]*([#)])")
_ITEMS_FILE = "itemdata"
_UNIT_SEPARATOR = "\x1f"
_DAG_OPTIONS = """
AddToEnv string Variables to set for the manager, as NAME=VALUE
AllowVersionMismatch bool No effect
AppendFile string A file of lines to add to the manager's submit file
AutoRescue integer 1 to run the latest rescue file, 0 to ignore it
BatchName string The batch name of the manager and its jobs
ConfigFile string The DAG's own configuration
DagmanPath string The program that manages the DAG
DebugLevel integer No effect
DoRecovery bool Go on from where the last run broke off
DoRescueFrom integer The number of the rescue file to run
Force bool Start afresh, and write over an earlier run's files
GetFromEnv string Variables to copy for the manager, with commas between them
ImportEnv bool Copy the whole environment for the manager
LockFile string No effect
MaxHold integer The most HOLD scripts at once
MaxIdle integer Submit no node while this many jobs are idle
MaxJobs integer The most nodes in the queue at once
MaxPost integer The most POST scripts at once
MaxPre integer The most PRE scripts at once
Notification string The manager's notification command
OutfileDir string The folder for the .dagman.out file
PostRun bool Run a POST script even if the PRE script fails
Priority integer Added to the priority of each node
RescueFile string The rescue file to run
SaveFile string The save point file to start from
SubmitMethod integer No effect
SuppressNotification bool Give the nodes' jobs notification = never
UpdateSubmit bool Write over the manager's submit file
UseDagDir bool Run each DAG in its own file's folder
"""


@with_lacking
class Submit(Unpicklable, MutableMapping[str, str]):
    """Submit commands by case-insensitive name, unexpanded, and one queue statement.

    As in HTCondor, text is read up to its first queue statement, and a dict is read as lines of text.
    """

    def __init__(
        self, input: str | dict[str, object] | None = None, queue: str | None = None, **kwargs: str
    ) -> None:
        self._macros = Macros(environ=backend.current().environ(), fallback=_built_in)
        self._queue_arguments = ""
        self._listed: list[str] = []
        """The lines of a list of items that follows the queue statement, its closing bracket included."""
        self._method = int(SubmitMethod.PythonBindings)
        self._dag: Graph | None = None
        if isinstance(input, str):
            self._read(input)
        elif input is not None:
            require(input, (str, dict), "input")
            self._read(_lines(input.items()))
        self.update(kwargs)
        if queue is not None:
            self.setQArgs(queue)

    def _read(self, text: str) -> None:
        reader = Reader(self._macros, job_attributes=True, templates=_template)
        with reported_as(ValueError):
            if line := next(lines := reader.read(text, _LABEL), None):
                if not (statement := _QUEUE.fullmatch(line.text)):
                    raise InputError(line.place, f'"{line.text}" is neither a command nor a queue statement')
                self._set_queue(statement[1] or "", iter(reader.next_line, None), text, line.place.line)
            del lines  # only now, since the reader forgets its text once nobody iterates over it

    def _set_queue(self, arguments: str, following: Iterable[Line], text: str, after: int) -> None:
        """`following` are the lines of `text` after that one. Its blank lines count too."""
        self._queue_arguments, self._listed = trim(arguments), []
        if arguments.count("(") > arguments.count(")"):
            physical = text.split("\n")
            for line in following:
                self._listed += [
                    each for each in map(trim, physical[after : line.place.line - 1]) if not each
                ]
                after = line.place.line
                self._listed.append(line.text)
                if line.text.startswith(")"):
                    break

    def __getitem__(self, key: str) -> str:
        require(key, str, "a submit command's name")
        if not (macro := self._macros.definitions.get(key.lower())):
            raise KeyError(key)
        return macro.value

    def __setitem__(self, key: str, value: str) -> None:
        require(key, str, "a submit command's name")
        require(value, str, f"the value of {key}")
        with reported_as(ValueError):
            self._macros.set(key, value)

    def __delitem__(self, key: str) -> None:
        raise NotImplementedError("As in HTCondor, a submit command cannot be removed. Set it to ''.")

    def __iter__(self) -> Iterator[str]:
        return iter([macro.name for macro in self._macros])

    def __len__(self) -> int:
        return len(self._macros.definitions)

    def __str__(self) -> str:
        commands = "".join(f"{name} = {value}\n" for name, value in self.items())
        return commands + trim(f"queue {self._queue_arguments}") + "\n"

    def __repr__(self) -> str:
        return f"Submit({self})"

    def expand(self, attr: str) -> str:
        """The value with its macros expanded, as they stand before any job. An empty one is a KeyError."""
        require(attr, str, "a submit command's name")
        with reported_as(ValueError):
            if not (text := self._expanding().value(attr)):
                raise KeyError(attr)
        return text

    def getQArgs(self) -> str:
        """What follows the word `queue` on its line."""
        return self._queue_arguments

    def setQArgs(self, args: str) -> None:
        require(args, str, "the queue statement")
        if statement := _QUEUE.fullmatch(trim(args)):
            args = statement[1] or ""
        first, _, rest = args.partition("\n")
        self._set_queue(first, logical_lines(rest, _LABEL), rest, 0)

    def itemdata(self, qargs: str | None = None) -> Iterator[dict[str, str]] | None:
        """The items of the queue statement, or of `qargs` in its place. None if it has only a count.

        As in HTCondor, a slice is left for the submit to apply.
        """
        holder = self if qargs is None else Submit(queue=qargs)
        with reported_as(ValueError):
            queue = self._queue(holder)
        if not (queue.variables and queue.items):
            return None
        rows = range(len(queue.items))
        if "" in holder._listed and re.search(r"(?i)\bfrom\b", holder._queue_arguments):
            raise ValueError("a blank line is among the items")
        return iter([dict(zip(queue.variables, queue.values(row), strict=True)) for row in rows])

    def setSubmitMethod(self, method_value: int = -1, allow_reserved_values: bool = False) -> None:
        """The jobs' JobSubmitMethod."""
        if 0 <= method_value < SubmitMethod.UserSet and not allow_reserved_values:
            raise ValueError("Submit methods below 100 are HTCondor's own; pass allow_reserved_values=True.")
        self._method = int(method_value)

    def getSubmitMethod(self) -> int:
        return self._method

    @staticmethod
    def from_dag(filename: str, options: dict[str, int | bool | str] | None = None) -> Submit:
        """The job that manages a DAG. `options` are condor_submit_dag's, by name; its files are written."""
        require(filename, str, "filename")
        if options is not None:
            require(options, dict, "options")
        for name, value in (options or {}).items():
            require(name, str, "an option's name")
            require(value, (int, str), f"the value of {name}")
        pool = backend.current()
        with reported_as(HTCondorException):
            chosen = options_from([filename], {"dagman": pool.dagman(), **(options or {})})
            job = prepare_dag(chosen, pool.config(), cwd=Path.cwd(), environ=pool.environ())
        for remark in job.warnings:
            warnings.warn(remark, stacklevel=2)
        submit = Submit(job.text)
        submit._dag = job.graph
        return submit

    @staticmethod
    def from_dag_options() -> None:
        """Print the options that `from_dag` takes."""
        for line in _DAG_OPTIONS.strip().splitlines():
            name, kind, meaning = line.split(maxsplit=2)
            print(f"{name:>23} : {f'({kind})':<12}| {meaning}")

    def issue_credentials(self) -> None:
        """There is never a page to visit: no pool here has a credential daemon."""

    def _expanding(self) -> Macros:
        macros = Macros(environ=self._macros.environ, folder=Path.cwd(), fallback=_built_in)
        macros.definitions = self._macros.definitions
        return macros

    def _queue(self, holder: Submit) -> Queue:
        """The queue statement of `holder`, read with our macros."""
        listed = [Line(text, _PLACE) for text in holder._listed]
        return read_queue(holder._queue_arguments, _PLACE, self._expanding(), listed, Sources())


def _built_in(name: str) -> str | None:
    return built_in_macro(backend.current().config(), name)


def _template(category: str, name: str) -> str | None:
    return submit_template(backend.current().config(), category, name)


def _lines(commands: Iterable[tuple[str, object]]) -> str:
    return "".join(itertools.starmap(_line, commands))


def _line(name: str, value: object) -> str:
    """One command's line. As in HTCondor, what follows a line break in the value is another command."""
    require(name, str, "a submit command's name")
    require(value, (str, int, float, PurePath, ClassAd), f"the value of {name}")
    if name.lower() == "queue":
        raise ValueError("queue is a statement and has no value; pass it as queue=")
    text = repr(value) if isinstance(value, ClassAd) else str(value)
    if text.rstrip().endswith("\\"):
        raise ValueError(f"the value of {name} ends in a backslash, which would join it to the next")
    return f"{name} = {text}\n"


class _Items(Sources):
    """Hands the items over as a file, in which no line is taken for a comment or a closing bracket."""

    def __init__(self, lines: Iterable[str]) -> None:
        super().__init__()
        self._lines = lines

    def items(self, path: Path, place: Place, name: str) -> Iterable[str]:
        return (f"{line}\n" for line in self._lines)


def describe(
    submit: Submit, count: int, itemdata: ItemData | None, holder: Submit | None, pool: backend.Backend
) -> Description:
    """The jobs: `count` for each item. The queue statement of `holder` gives what those two leave open."""
    statement, sources = _statement(submit, count, itemdata, holder)
    # A program's descriptions are full of helper macros, and HTCondor's bindings never warn of them.
    config = pool.config().scoped("SUBMIT").with_values({"WARN_ON_UNUSED_SUBMIT_FILE_MACROS": "false"})
    definitions = [f"MY.JobSubmitMethod = {submit._method}"] if submit._method >= 0 else []
    if submit._dag is not None and pool.outcomes:
        definitions.append(NodeScripts.given({ALL_NODES: pool.outcomes}, submit._dag, Path.cwd()).line())
    try:
        return read_submit(
            # Read once more, so that a queue statement inside a value cannot add a cluster.
            _lines(Submit(_lines(submit.items())).items()) + f"queue {statement}\n",
            config,
            cwd=Path.cwd(),
            environ=pool.environ(),
            owner=user_name(),
            now=pool.now(),
            name=_LABEL,
            definitions=definitions,
            check_files=False,  # as in HTCondor's bindings: a job whose program is missing goes on hold
            sources=sources,
            scripted=bool(pool.outcomes) and submit._dag is None,
        )
    except InputError as error:
        # In HTCondor it is the schedd that refuses too many jobs, and the bindings that refuse bad text.
        raise (HTCondorException if isinstance(error, TooManyJobs) else ValueError)(str(error)) from None


def _statement(
    submit: Submit, count: int, itemdata: ItemData | None, holder: Submit | None
) -> tuple[str, Sources | None]:
    if holder is submit and submit._queue_arguments.endswith("("):
        submit.itemdata()  # HTCondor's bindings read the list so, and refuse a blank line in it
    names: Iterable[str] = ()
    lines: list[str] = []
    if itemdata is not None:
        names, lines = _item_lines(itemdata)
    elif holder is not None and not count:
        return "\n".join([holder._queue_arguments, *holder._listed]), None
    elif holder is not None:
        with reported_as(ValueError):
            queue = submit._queue(holder)
        names, lines = queue.variables, [_UNIT_SEPARATOR.join(queue.values(row)) for row in queue.rows]
    if not names:
        return str(count or 1), None
    return f"{count or 1} {','.join(names)} from {_ITEMS_FILE}", _Items(lines)


def _item_lines(itemdata: ItemData) -> tuple[list[str], list[str]]:
    """The variables, which the first item names, and a line for each item."""
    if not isinstance(itemdata, Iterator):
        raise TypeError(f"itemdata must be an iterator, not a {type(itemdata).__name__}: pass iter(items)")
    items: list[str | dict[str, str]] = list(itemdata)
    if not items:
        raise ValueError("itemdata has no item")
    for item in items:
        require(item, str if isinstance(items[0], str) else dict, "each item of itemdata")
    names = ["item"] if isinstance(items[0], str) else list(items[0])
    for name in names:
        require(name, str, "each key in itemdata")
        if not re.fullmatch(r"[A-Za-z_][\w.]*", name) or name.lower() in ("in", "from", "matching"):
            raise ValueError(f"{name!r} in itemdata cannot be the name of a macro")
    lines = []
    for item in items:
        values = [item] if isinstance(item, str) else [item.get(name, "") for name in names]
        for value in values:
            require(value, str, "each value in itemdata")
            if "\n" in value or _UNIT_SEPARATOR in value or value.rstrip().endswith("\\"):
                raise ValueError(f"{value!r} in itemdata must be one line, and not end in a backslash")
        lines.append(_UNIT_SEPARATOR.join(values))
    return names, _less_lost(lines)


def _less_lost(lines: list[str]) -> list[str]:
    """HTCondor's bindings write the items in brackets, where "#" begins a comment and ")" ends the list."""
    kept: list[str] = []
    lost: list[str] = []
    for line in lines:
        mark = _LOST_BY_HTCONDOR.match(line)
        (lost if mark else kept).append(line)
        if mark and mark[1] == ")":
            break
    why = 'an item that begins with "#" is lost, and one that begins with ")" ends the items.'
    if not kept:
        raise ValueError(f"itemdata has no item: as in HTCondor, {why}")
    if lost:
        first = lost[0].partition(_UNIT_SEPARATOR)[0]
        warnings.warn(f"No job has the item {first!r}: as in HTCondor, {why}", stacklevel=6)
    return kept
