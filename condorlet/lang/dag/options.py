"""condor_submit_dag's options, the manager's arguments that carry them, and the files that they name."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from condorlet.errors import InputError


class Options(NamedTuple):
    """The options of condor_submit_dag. A field that is None leaves the choice to the config."""

    dags: tuple[str, ...]
    max_jobs: int | None = None
    max_idle: int | None = None
    max_pre: int | None = None
    max_post: int | None = None
    max_hold: int | None = None
    priority: int | None = None
    auto_rescue: bool | None = None
    do_rescue_from: int = 0
    do_recovery: bool = False
    always_run_post: bool | None = None
    use_dag_dir: bool = False
    config: str = ""
    outfile_dir: str = ""
    files_dir: str = ""
    """An option that HTCondor lacks: the manager's files go in this folder, and none beside the DAG."""
    force: bool = False
    # The rest concern only the submit.
    update_submit: bool = False
    import_env: bool = False
    include_env: tuple[str, ...] = ()
    insert_env: tuple[str, ...] = ()
    append: tuple[str, ...] = ()
    insert_sub_file: str = ""
    batch_name: str = ""
    batch_id: str = ""
    recurse: bool = False
    """Also write the submit files of the sub-DAGs."""
    notification: str = ""
    dagman: str = ""

    def with_option(self, name: str, value: object) -> Self:
        """These options with one more, named in any case or punctuation: `MaxJobs`, `batch-name`."""
        key = _key(name)
        if key in _HARMLESS:
            return self
        if key == "dontalwaysrunpost":
            return self._replace(always_run_post=not _truth(name, value))
        if (field := _FIELDS.get(_ALIASES.get(key, key))) is None:
            raise InputError(None, f'condorlet has no DAG option "{name}".')
        taken: Any
        if field in _SWITCHES:
            taken = _truth(name, value)
        elif field in _NUMBERS:
            taken = _number(name, value, may_be_negative=field == "priority")
        elif isinstance(present := getattr(self, field), tuple):
            taken = (*present, *map(str, value if isinstance(value, list | tuple) else [value]))
        else:
            taken = str(value)
        return self._replace(**{field: taken})

    def file(self, suffix: str) -> str:
        """One of the manager's files, such as `flow.dag.lock`, relative to the manager's folder."""
        base = self.dags[0]
        if folder := (suffix == "dagman.out" and self.outfile_dir) or self.files_dir:
            base = os.path.join(folder, os.path.basename(base))
        return f"{base}{'_multi' * (suffix == 'rescue' and len(self.dags) > 1)}.{suffix}"

    @property
    def halt_file(self) -> str:
        """The halt file's path. A person makes it, so it is beside the DAG even under `files_dir`."""
        return f"{self.dags[0]}.halt"

    def arguments(self) -> list[str]:
        """condor_dagman's arguments. The first few are there only for programs that read the queue."""
        words = ["-p", "0", "-f", "-l", ".", "-Lockfile", self.file("lock")]
        words += [word for dag in self.dags for word in ("-Dag", dag)]
        for flag in _CARRIED:
            field = _FIELDS[_key(flag)]
            if (value := getattr(self, field)) != self._field_defaults[field]:
                words += [f"-{flag}", str(int(value) if isinstance(value, bool) else value)]
        words += ["-DoRecovery"] * self.do_recovery + ["-UseDagDir"] * self.use_dag_dir
        words += ["-Force"] * self.force
        if self.always_run_post is not None:
            words.append("-AlwaysRunPost" if self.always_run_post else "-DontAlwaysRunPost")
        return words


def _key(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


_FIELDS = {_key(field): field for field in Options._fields}
_ALIASES = {
    "dag": "dags",
    "dorecurse": "recurse",
    "dorecov": "dorecovery",
    "configfile": "config",
    "getfromenv": "includeenv",
    "addtoenv": "insertenv",
    "appendlines": "append",
    "appendfile": "insertsubfile",
    "dagmanpath": "dagman",
    "postrun": "alwaysrunpost",
}
_SWITCHES = (
    "auto_rescue",
    "do_recovery",
    "always_run_post",
    "use_dag_dir",
    "force",
    "update_submit",
    "import_env",
    "recurse",
)
_NUMBERS = ("max_jobs", "max_idle", "max_pre", "max_post", "max_hold", "priority", "do_rescue_from")
_CARRIED = (
    *("MaxIdle", "MaxJobs", "MaxPre", "MaxPost", "MaxHold", "Priority", "AutoRescue", "DoRescueFrom"),
    *("Config", "Outfile_dir", "FilesDir"),
)
# Whether each takes a value. None of them could change what a DAG does here.
_HARMLESS = {
    **dict.fromkeys(("p", "l", "lockfile", "csdversion", "debug", "debuglevel", "submitmethod"), True),
    **dict.fromkeys(("f", "t", "verbose", "allowversionmismatch", "norecurse"), False),
    **dict.fromkeys(("suppressnotification", "dontsuppressnotification"), False),
}


def options_from(dags: Sequence[str], given: Mapping[str, object]) -> Options:
    options = Options(tuple(dags))
    for name, value in given.items():
        options = options.with_option(name, value)
    return options


def read_arguments(words: Sequence[str]) -> Options:
    """The inverse of `Options.arguments`. It also reads what HTCondor's condor_submit_dag writes."""
    options, rest = Options(()), iter(words)
    for word in rest:
        key = _key(word)
        is_switch = key == "dontalwaysrunpost" or _FIELDS.get(_ALIASES.get(key, key)) in _SWITCHES[1:]
        value = next(rest, None) if _HARMLESS.get(key, not is_switch) else True
        if value is None or not word.startswith("-"):
            raise InputError(None, f'condor_dagman cannot understand the argument "{word}".')
        options = options.with_option(word, value)
    if not options.dags:
        raise InputError(None, "condor_dagman needs -Dag <file>.", "Start it with condor_submit_dag.")
    return options


def _truth(name: str, value: object) -> bool:
    if (text := str(value).lower()) not in ("1", "true", "0", "false"):
        raise InputError(None, f'{name} is 1 or 0, not "{value}".')
    return text in ("1", "true")


def _number(name: str, value: object, may_be_negative: bool) -> int:
    digits = str(value).removeprefix("-" * may_be_negative)
    if not (digits.isascii() and digits.isdigit() and len(digits) < 10):
        raise InputError(
            None, f'{name} needs a whole number{", 0 or more" * (not may_be_negative)}, not "{value}".'
        )
    return int(str(value))
