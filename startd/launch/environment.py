"""Works out how a job's process starts: its arguments, streams, folder and environment."""

import os

from condorlet.classad import ClassAd
from condorlet.lang.codes import Universe
from condorlet.lang.submit.arguments import QuotingError, job_arguments, job_environment
from condorlet.model.job_terms import runs_beside_schedd
from condorlet.startd.launch.launcher import Transfers
from condorlet.startd.slots.settings import EnvironmentRules
from condorlet.startd.starter.messages import Command

JOB_AD = ".job.ad"
MACHINE_AD = ".machine.ad"


def command(
    job: ClassAd, slot: ClassAd, rules: EnvironmentRules, scratch: str, sandbox: Transfers | None
) -> Command:
    """The job's command. With a sandbox it runs in its scratch folder; without, in its Iwd."""
    remote = remote_directory(job)
    if sandbox is None:
        cwd = job.string("Iwd", "/")
        executable = job.string("Cmd")
        streams = [os.path.join(cwd, job.string(name) or os.devnull) for name in ("In", "Out", "Err")]
    else:
        cwd, executable = scratch, str(sandbox.executable)
        streams = [str(path or os.devnull) for path in (sandbox.stdin, sandbox.stdout, sandbox.stderr)]
        if remote and not job.boolean("TransferExecutable", True):
            executable = job.string("Cmd")
    stdin, stdout, stderr = streams
    if remote:
        cwd = os.path.normpath(os.path.join(scratch, remote))
    argv = [os.path.join(cwd, executable), *job_arguments(job, scratch)]
    environment = variables(job, slot, rules, scratch, cwd)
    umask = job.integer("SubmitUmask", 0o022) & 0o777
    # A sandbox may have restored what the job wrote before its last checkpoint.
    return Command(
        argv, environment, cwd, stdin, stdout, stderr, sandbox is not None, stack=_stack(job), umask=umask
    )


def remote_directory(job: ClassAd) -> str:
    """The job's remote_initialdir, which counts only on a node."""
    return "" if "RemoteIwd" not in job or runs_beside_schedd(job) else job.string("RemoteIwd")


def _stack(job: ClassAd) -> int | None:
    if job.integer("JobUniverse") == Universe.SCHEDULER:
        return None
    return min(max(job.integer("StackSize"), 0), 2**62)


def variables(job: ClassAd, slot: ClassAd, rules: EnvironmentRules, scratch: str, cwd: str) -> dict[str, str]:
    """The job's whole environment. What it asks for beats the site's defaults, but not HTCondor's own."""
    found = dict.fromkeys(rules.thread_counts, str(slot.integer("Cpus", 1)))
    found["APPTAINER_CACHEDIR"] = found["SINGULARITY_CACHEDIR"] = scratch
    found |= rules.defaults
    # `getenv` copies these from a shell in which Ray was set up, its token among them.
    found |= {k: v for k, v in _asked_for(job, scratch).items() if not k.startswith("RAY_")}
    found |= _assigned(slot, rules)
    if proxy := job.string("x509userproxy"):
        folder, name = (cwd, proxy) if runs_beside_schedd(job) else (scratch, os.path.basename(proxy))
        found["X509_USER_PROXY"] = os.path.join(folder, name)
    return found | {
        "BATCH_SYSTEM": "HTCondor",
        "TMPDIR": scratch,
        "TMP": scratch,
        "TEMP": scratch,
        "_CONDOR_SCRATCH_DIR": scratch,
        "_CONDOR_JOB_AD": f"{scratch}/{JOB_AD}",
        "_CONDOR_MACHINE_AD": f"{scratch}/{MACHINE_AD}",
        "_CONDOR_JOB_IWD": cwd,
        "_CONDOR_JOB_PIDS": "",
        "_CONDOR_SLOT": slot.string("Name").partition("@")[0],
    }


def _asked_for(job: ClassAd, scratch: str) -> dict[str, str]:
    try:
        return job_environment(job, scratch)
    except QuotingError:
        # The cause quotes the text, and everyone can read a hold reason.
        raise QuotingError("the environment has an open quote, or an entry that is not NAME=value") from None


def _assigned(slot: ClassAd, rules: EnvironmentRules) -> dict[str, str]:
    found = {}
    for name, rewrites in rules.rewrites.items():
        if ids := slot.string(f"Assigned{name}"):
            found[f"_CONDOR_Assigned{name}"] = ids
            found |= {rewrite.variable: rewrite.apply(ids.split(",")) for rewrite in rewrites}
        elif name in rules.unassigned:
            names = [f"_CONDOR_Assigned{name}", *(rewrite.variable for rewrite in rewrites)]
            found |= dict.fromkeys(names, rules.unassigned[name])
    return found
