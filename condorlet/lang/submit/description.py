"""A submit description: read at once, turned into clusters of jobs on demand."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from condorlet.classad import ClassAd, unparse
from condorlet.errors import InputError, Place
from condorlet.lang.config import Config
from condorlet.lang.config.submit_attrs import EXTENDED_KNOB
from condorlet.lang.macros import read_text
from condorlet.lang.macros.sources import Sources
from condorlet.lang.submit.ad_builder import InPlace, Submission
from condorlet.lang.submit.commands import COMMANDS, main_name, why_unused
from condorlet.lang.submit.jobs import Cluster, QueueExpander
from condorlet.lang.submit.rules.order import site_attributes
from condorlet.lang.submit.statements import Batch, Statements

# DAGMan defines the first two for every node. The others matter only in some files.
_NEVER_UNUSED = ("dag_status", "failed_count", "skip_filechecks", "submit_")


class Description:
    def __init__(self, statements: Statements, submission: Submission) -> None:
        self.statements = statements
        self.submission = submission
        self._clusters_read = 0
        self.cluster_sizes = [sum(batch.queue.size for batch in batches) for batches in statements.clusters]
        """How many jobs each cluster will have."""
        self.on_job: Callable[[ClassAd], None] | None = None
        """A function to call with each job as it is made."""

    def spool(self, owner: str = "") -> None:
        """Make the jobs as `condor_submit -spool` does. `owner` is the name in a token."""
        self.submission = self.submission._replace(spooled=True, owner=owner or self.submission.owner)

    def ask_to_spool(self) -> None:
        """As `spool`, when the user has asked for it. HTCondor then refuses `hold = true`."""
        self.submission = self.submission._replace(spooled=True, asks_to_spool=True)

    def share_disk(self, disk: InPlace | None) -> None:
        """Let spooled jobs work in place, on the nodes that have this disk."""
        self.submission = self.submission._replace(in_place=disk)

    def extend(self, commands: str) -> None:
        """Take the schedd's own EXTENDED_SUBMIT_COMMANDS in place of the config's."""
        self.submission = self.submission._replace(extended_commands=commands)

    def check_one_queue_statement(self) -> None:
        """HTCondor refuses a second queue statement by default. Many files have one, so here that warns."""
        knob, config = "SUBMIT_PREVENT_MULTI_QUEUE", self.submission.config
        batches = self.statements.batches
        if len(batches) < 2 or not config.boolean(knob, True):
            return
        place, fix = batches[1].queue.place, "Write one queue statement with items."
        if config.get(knob):
            raise InputError(place, f"this is a second queue statement, and {knob} is true", fix)
        cause = f"HTCondor 25.14 refuses a second queue statement unless {knob} is false."
        self.submission.warn(knob, place, f"{cause} {fix}")

    def clusters(self, new_cluster_id: Callable[[], int]) -> Iterator[Cluster]:
        """Make the clusters. An InputError, here or from their jobs, means that nothing may be queued."""
        for batches in self.statements.clusters:
            number = new_cluster_id()
            cluster = Cluster(number, self._expanders(number, batches))
            cluster.jobs = self._watched(cluster.jobs)
            yield cluster

    @property
    def warnings(self) -> list[str]:
        """The description's warnings, which are complete once every job has been made."""
        warnings = [*self.statements.macros.warnings, *self.submission.warnings.values()]
        is_read = self._clusters_read >= len(self.cluster_sizes) > 0
        if is_read and self.submission.config.boolean("WARN_ON_UNUSED_SUBMIT_FILE_MACROS", True):
            warnings += self._unused()
        return warnings

    def _expanders(self, cluster: int, batches: list[Batch]) -> Iterator[QueueExpander]:
        for batch in batches:
            yield QueueExpander(cluster, batch.queue, self.statements.macros_of(batch), self.submission)

    def _watched(self, jobs: Iterator[ClassAd]) -> Iterator[ClassAd]:
        for job in jobs:
            if self.on_job:
                self.on_job(job)
            yield job
        self._clusters_read += 1

    def _unused(self) -> Iterator[str]:
        macros = self.statements.macros
        batches = [batch for cluster in self.statements.clusters for batch in cluster]
        for name, macro in macros.definitions.items():
            is_late = name not in batches[-1].definitions
            if name.startswith(_NEVER_UNUSED) or (name in macros.used and not is_late):
                continue
            if is_late or "." not in name:
                hint = "It comes after the last queue statement." if is_late else _typo(name)
                line = f"{macro.name} = {macro.value}"
                yield f"{macro.place}: the line '{line}' was unused by condor_submit. {hint}"
        variables: dict[str, Place] = {
            variable: batch.queue.place for batch in batches for variable in batch.queue.variables
        }
        for variable, place in variables.items():
            if variable.lower() not in macros.used and variable != "Item":
                yield f"{place}: the Queue variable '{variable}' was unused by condor_submit. Is it a typo?"


def _typo(name: str) -> str:
    import difflib

    if why := why_unused(name):
        return why
    if main_name(name) in COMMANDS:
        return "Another command overrides it, or it needs one that is missing."
    close = difflib.get_close_matches(name, COMMANDS, n=1, cutoff=0.8)
    return f"Is it a typo for {close[0]}?" if close else "Is it a typo?"


def read_submit(
    source: Path | str,
    config: Config,
    *,
    cwd: Path,
    environ: Mapping[str, str],
    owner: str,
    now: float,
    name: str = "",
    definitions: Sequence[str] = (),
    appended: Sequence[str] = (),
    queue: str | None = None,
    batch_name: str | None = None,
    check_files: bool = True,
    allow_crlf_script: bool = False,
    sources: Sources | None = None,
    scripted: bool = False,
    checked: bool = False,
    interactive: bool = False,
) -> Description:
    """Read a submit file, or its text if `source` is a str; `name` is what messages call it.

    `definitions` are lines read before it, and `appended` lines read before each queue statement.
    `queue` is the rest of a queue statement, for a file that has none.
    `sources` reads the files and runs the commands that it names.
    An `interactive` description has only its first job.

    A job that asks for what condorlet lacks is refused. If it is `scripted`, what concerns only its program
    is let through; if it is only `checked`, everything is, and is listed in `submission.omissions`.
    """
    file = str(source) if isinstance(source, Path) else ""
    label = name or file or "<submit>"
    text = read_text(cwd / source, name=label) if isinstance(source, Path) else source
    submission = Submission(
        config=config,
        cwd=cwd,
        environ=environ,
        owner=owner,
        now=now,
        label=label,
        file=file,
        check_files=check_files,
        allow_crlf_script=allow_crlf_script,
        skip_file_checks=config.boolean("SUBMIT_SKIP_FILECHECKS", True),
        missing_units=(config.get("SUBMIT_REQUEST_MISSING_UNITS") or "").lower(),
        site_attributes=site_attributes(config),
        warnings={},
        sizes={},
        omissions={},
        scripted=scripted,
        checked=checked,
        interactive=interactive,
        extended_commands=config.get(f"SCHEDD.{EXTENDED_KNOB}") or config.get(EXTENDED_KNOB) or "",
    )
    if batch_name is not None:
        appended = [*appended, f"MY.JobBatchName = {unparse(batch_name)}"]
    statements = Statements(submission, sources)
    statements.read(text, definitions, appended, queue)
    return Description(statements, submission)
