"""condor_submit -interactive: the job's program gives way to a placeholder that waits for a session."""

from pathlib import Path

from condorlet.lang.config import Config
from condorlet.lang.submit.ad_builder import AdBuilder
from condorlet.lang.submit.settings import Setting

_DEFAULT_FILE = """\
universe = vanilla
executable = /bin/sh
transfer_executable = false
arguments = "-c 'sleep 180 && while test -d ${_CONDOR_SCRATCH_DIR}/.condor_ssh_to_job_1; \
do /bin/sleep 3; done'"
environment = "TMOUT=7200"
notification = never
priority = 1000
request_memory = 512m
queue
"""


def default_source(config: Config) -> Path | str:
    """The submit file where none is named, or its text."""
    return Path(file) if (file := config.get("INTERACTIVE_SUBMIT_FILE")) else _DEFAULT_FILE


def placeholder(config: Config) -> list[str]:
    """The definitions that replace the program in a user's own submit file."""
    return [
        f"interactive_executable = {config.get('INTERACTIVE_SUBMIT_CMD_OVERRIDE') or ''}",
        f"interactive_args = {config.get('INTERACTIVE_SUBMIT_ARGS_OVERRIDE') or ''}",
    ]


def override(job: AdBuilder, command: str) -> Setting | None:
    """One of those definitions. It counts only in an interactive job."""
    setting = job.setting(command)
    return setting if job.submission.interactive else None


def mark(job: AdBuilder) -> None:
    if job.submission.interactive:
        job.imply("InteractiveJob", True, None)
        job.set("JobDescription", "interactive job", None)
