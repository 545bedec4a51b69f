"""Finds what does not do on a real pool what it seems to: skipped transfers, and what only we accept."""

from collections.abc import Iterator

from condorlet.analysis.check.checked_job import CheckedJob
from condorlet.analysis.check.findings import Code, Finding, note
from condorlet.lang.codes import JobStatus
from condorlet.model.job_terms import runs_beside_schedd

_OF_THE_GRID = ("osdf://", "pelican://", "stash://")
"""Schemes for pools that share no file system."""
_NEED_TRANSFER = {
    "transfer_input_files": "TransferInput",
    "transfer_output_remaps": "TransferOutputRemaps",
    "output_destination": "OutputDestination",
    "output_directory": "OutputDirectory",
}


def check(checked: CheckedJob) -> Iterator[Finding]:
    yield from _skipped_transfers(checked)
    for command, message, fix in _differences(checked):
        yield note(Code.WARNING, checked.place(command), message, fix)


def _skipped_transfers(checked: CheckedJob) -> Iterator[Finding]:
    job, site = checked.admitted, checked.site
    mode = job.string("ShouldTransferFiles").upper()
    if mode == "YES" or runs_beside_schedd(job):
        return
    for command, attribute in _NEED_TRANSFER.items():
        text = job.string(attribute)
        if not (text if command == "output_directory" else "://" in text):
            continue
        what = command if command.startswith("output") else f"each URL in {command}"
        where = (
            "With should_transfer_files = NO" if mode == "NO" else "On a node that shares your file system"
        )
        shares_none = any(scheme in text.lower() for scheme in _OF_THE_GRID) or (
            site.is_given and not site.sets("FILESYSTEM_DOMAIN")
        )
        yield Finding(
            Code.NOT_TRANSFERRED,
            checked.place(command),
            f"{where}, no file is transferred, and HTCondor ignores {what} without a word.",
            "Write: should_transfer_files = YES",
            is_note=shares_none and mode != "NO",
        )


def _differences(checked: CheckedJob) -> Iterator[tuple[str, str, str]]:
    """The command, message and fix of what works here and not on HTCondor. Submit warns of the rest."""
    job = checked.admitted
    is_late = "JobMaterializeLimit" in job or "JobMaterializeMaxIdle" in job
    if is_late and job.integer("JobStatus") == JobStatus.HELD:
        message = "With max_idle or max_materialize, HTCondor 25.14 queues no job of a held cluster."
        yield "hold", message, "Release the cluster by its number."
    if job.get("CronDayOfWeek", "*") != "*":
        message = "At the end of a month, HTCondor 25.14 may start the job on the wrong day of the week."
        yield "cron_day_of_week", message, "Have the program check the day."
    if "disk_usage" in checked.macros and not checked.rule("request_disk"):
        message = (
            "With disk_usage, HTCondor 25.14 leaves out an attribute that its default request_disk reads."
        )
        yield "disk_usage", message, "Write request_disk in its place."
    for command, attribute in _NEED_TRANSFER.items():
        if "file://" in job.string(attribute).lower():
            message = "HTCondor opens a file:// URL on the node, and condorlet on the submit side."
            yield command, message, "See that the nodes have that path."
