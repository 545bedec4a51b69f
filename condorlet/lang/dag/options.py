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
    rescue_file: str = ""
    save_file: str = ""
    do_recovery: bool = False
    always_run_post: bool | None = None
    use_dag_dir: bool = False
    config: str = ""
    outfile_dir: str = ""
    files_dir: str = ""
    """An option that HTCondor lacks: the manager's files go in this folder, and none beside the DAG."""
    numbers_tries: bool = False
    """An option that HTCondor lacks, for `condorlet run`: the jobs of a retry say which try they are."""
    force: bool = False
    suppress_notification: bool | None = None
    # The rest concern only the submit, or change nothing here.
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
    debug: int | None = None
    verbose: bool = False
    allow_version_mismatch: bool = False
    submit_method: int | None = None

    def with_option(self, name: str, value: object) -> Self:
        """These options with one more, named in any case or punctuation: `MaxJobs`, `batch-name`."""
        key = _key(name)
        if key in _HARMLESS:
            return self
        if key in _OPPOSITES:
            return self.with_option(_OPPOSITES[key], not _truth(name, value))
        if not (field := _field(key)):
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
        changed = self._replace(**{field: taken})
        for one, other in _EXCLUSIVE:
            if getattr(changed, _field(one)) and getattr(changed, _field(other)):
                raise InputError(None, f"{one} cannot be given with -{other}.")
        return changed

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

    def arguments(self, version: str) -> list[str]:
        """condor_dagman's arguments, as HTCondor's condor_submit_dag of that version writes them."""
        words = ["-f", "-l", ".", *self._flags("Debug"), "-Lockfile", self.file("lock")]
        words += self._flags("Dag MaxIdle MaxJobs MaxPre MaxPost AlwaysRunPost DontAlwaysRunPost DoRecov")
        words += ["-CsdVersion", version]
        words += self._flags(
            "Priority load_save RescueFile verbose notification dagman UseDagDir outfile_dir"
        )
        words += ["-AutoRescue", str(int(self.auto_rescue))] if self.auto_rescue is not None else []
        words += self._flags("DoRescueFrom AllowVersionMismatch import_env include_env insert_env do_recurse")
        words += self._flags(
            "suppress_notification dont_suppress_notification SubmitMethod force update_submit"
        )
        return words + self._flags("FilesDir NumbersTries")

    def _flags(self, flags: str) -> list[str]:
        """The named flags that are in force, each with its value."""
        words = []
        for flag in flags.split():
            field = _field(_OPPOSITES.get(_key(flag), flag))
            if field in _SWITCHES:
                words += [f"-{flag}"] * (getattr(self, field) is (_key(flag) not in _OPPOSITES))
            elif (value := getattr(self, field)) != self._field_defaults.get(field):
                for each in value if isinstance(value, tuple) else [value]:
                    words += [f"-{flag}", str(each)]
        return words


def _field(name: str) -> str:
    return _FIELDS.get(_ALIASES.get(_key(name), _key(name)), "")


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
    "loadsave": "savefile",
    "debuglevel": "debug",
    "dagfiles": "dags",
}
_OPPOSITES = {
    "dontalwaysrunpost": "always_run_post",
    "dontsuppressnotification": "suppress_notification",
    "norecurse": "recurse",
}
_EXCLUSIVE = (
    *(("load_save", other) for other in ("DoRecovery", "DoRescueFrom", "RescueFile")),
    ("RescueFile", "DoRescueFrom"),
)
_SWITCHES = (
    "auto_rescue",
    "do_recovery",
    "always_run_post",
    "use_dag_dir",
    "force",
    "update_submit",
    "import_env",
    "recurse",
    "numbers_tries",
    "suppress_notification",
    "verbose",
    "allow_version_mismatch",
)
_NUMBERS = (
    *("max_jobs", "max_idle", "max_pre", "max_post", "max_hold"),
    *("priority", "do_rescue_from", "debug", "submit_method"),
)
# Whether each takes a value. None of them could change what a DAG does here.
_HARMLESS = {**dict.fromkeys(("p", "l", "lockfile", "csdversion"), True), "f": False, "t": False}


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
        is_switch = key in _OPPOSITES or _field(key) in _SWITCHES[1:]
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
