"""The one place where a job's ad becomes paths that the schedd opens for it.

A spooled job's paths are those of another machine. They only choose among the files that came with its
cluster, by digest, and its output is kept under the names that it had in the sandbox. So whatever its ad
says, now or after an edit, and whatever a node reports, no path of it leaves the cluster's folder. That
folder holds no links: only plain files and folders are ever unpacked.
"""

import contextlib
import errno
import os
import posixpath
from collections.abc import Iterator, Mapping

from condorlet.classad import ClassAd
from condorlet.model.job_terms import is_spooled
from condorlet.model.transfer.faults import Fault
from condorlet.model.transfer.match_time import with_filled_in
from condorlet.model.transfer.plan import NULL, Destination, Plan, Source, components
from condorlet.model.transfer.spooled import input_name
from condorlet.schedd.files.spool import Spool


class SpooledPlaces:
    """Where a spooled job's files are.

    It wraps a Plan, so that none of the Plan's paths is passed on unseen.
    """

    def __init__(self, asked: Plan, spool: Spool, cluster: int, proc: int) -> None:
        self._asked = asked
        self._input = spool.input_folder(cluster)
        self.output = spool.output_folder((cluster, proc))
        self.iwd = str(self.output.parent)
        self.streams = asked.streams
        self.input_limit = asked.input_limit
        self.resumes_standard_output = asked.resumes_standard_output

    def inputs(self) -> Iterator[Source]:
        """The job's inputs; reading them blocks.

        Where an earlier try's output replaced one, the job gets that.
        """
        returned = dict(self._returned())
        for source in self._asked.inputs():
            path, kept = posixpath.normpath(source.path), self._input / input_name(source.path)
            if path in returned and source.name:
                yield source._replace(path=str(self.output / returned[path]))
                continue
            if not kept.exists():
                raise Fault(f"{source.path} was not among the files sent with the submit", errno.ENOENT)
            yield source._replace(path=str(kept))
            folder = posixpath.join(path, "")
            for place, name in returned.items():
                if place.startswith(folder):
                    below = posixpath.join(source.name, place.removeprefix(folder))
                    yield source._replace(path=str(self.output / name), name=below)

    def needs_output(self) -> bool:
        """Whether a next attempt would go on from the output so far. It blocks."""
        if self.streams and self._asked.may_resume:
            return True
        with contextlib.suppress(Fault):
            return any(source.path.startswith(f"{self.output}/") for source in self.inputs())
        return True

    def destination(self, name: str, folder: bool = False) -> Destination:
        if not self.keeps(name, folder):
            return Destination(NULL)
        return Destination(str(self.output), tuple(components(name)))

    def keeps(self, name: str, folder: bool) -> bool:
        """Whether an output file is kept. Raises Fault for a name that is not the job's output."""
        return self._asked.destination(name, folder).named != NULL

    def _returned(self) -> Iterator[tuple[str, str]]:
        """For each file of the output so far: where it would be by now had the job not been spooled."""
        for name in _files_in(str(self.output)):
            try:
                yield posixpath.normpath(self._asked.destination(name).path), name
            except Fault:  # An edit has taken it off the list.
                continue


def _files_in(top: str) -> list[str]:
    """The relative paths of the files below a folder, in order. Unlike `os.walk`, it takes any depth."""
    files, pending = [], [""]
    while pending:
        below = pending.pop()
        with contextlib.suppress(OSError), os.scandir(f"{top}/{below}") as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{below}{entry.name}/")
                else:
                    files.append(below + entry.name)
    return sorted(files)


Places = Plan | SpooledPlaces


def places_of(job: ClassAd, filled_in: Mapping[str, bytes], spool: Spool, *, trusted: bool) -> Places:
    """Where the job's files are.

    `filled_in` is what a node made of its `$$()`, `trusted` if the pool's own.
    """
    spooled = is_spooled(job)
    plan = Plan(with_filled_in(job, filled_in, words_only=not (trusted or spooled)) if filled_in else job)
    return SpooledPlaces(plan, spool, job.integer("ClusterId"), job.integer("ProcId")) if spooled else plan
