"""Jobs that are not to run: `noop_job`, and `skip_if_dataflow`."""

import os

from condorlet.classad import ClassAd
from condorlet.lang.submit.ad_builder import AdBuilder

_FILES = ("Iwd", "Cmd", "In", "TransferInput", "TransferOutput")


def noop(job: AdBuilder) -> None:
    if job.has("IsNoopJob") and job.get("IsNoopJob") is not False and (setting := job.cause("IsNoopJob")):
        job.warn(
            setting,
            f"{setting.name} is ignored, as in HTCondor 25.14, so the job runs.",
        )


def dataflow(job: AdBuilder) -> None:
    """The schedd looks at the files when the job gets a slot. It cannot see those of a token's job."""
    submission = job.submission
    if submission.spooled and not submission.asks_to_spool and job.get("SkipIfDataflow") is True:
        files = ClassAd({name: job.string(name) for name in _FILES})
        job.imply("DataflowJobSkipped", is_up_to_date(files), job.cause("SkipIfDataflow"))


def is_up_to_date(job: ClassAd) -> bool:
    """Whether all of the job's output is newer than all that it is made from.

    As in HTCondor, remaps are not followed, and a missing file in transfer_input_files is passed over.
    """
    folder = job.string("Iwd")

    def changed(name: str) -> int | None:
        try:
            return os.stat(os.path.join(folder, name)).st_mtime_ns
        except (OSError, ValueError):
            return None

    def listed(attribute: str) -> list[str]:
        return [name for entry in job.string(attribute).split(",") if (name := entry.strip())]

    needed = [changed(name) for name in (job.string("Cmd"), job.string("In")) if name not in ("", os.devnull)]
    outputs = [changed(name) for name in listed("TransferOutput")]
    if not outputs or None in needed or None in outputs:
        return False
    inputs = [*needed, *map(changed, listed("TransferInput"))]
    return min(filter(None, outputs), default=0) > max(filter(None, inputs), default=0)
