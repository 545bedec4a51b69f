"""Rules for `Requirements`, with the clauses that HTCondor adds to the user's own, and for `Rank`."""

from collections.abc import Iterator

from condorlet.classad import ERROR, ParseError, parse, references, unparse
from condorlet.lang.codes import Universe
from condorlet.lang.submit.ad_builder import NOTE, ONLY_IN_PLACE, AdBuilder, Item, source
from condorlet.lang.submit.rules import containers, start_times
from condorlet.lang.submit.rules.program import FILE_SCHEME
from condorlet.lang.submit.settings import Setting

Clause = tuple[str, Setting | None]  # its text, and what it was added for

_OPSYS_NAMES = frozenset(
    ["opsys", "opsysandver", "opsyslongname", "opsysshortname", "opsysname", "opsyslegacy"]
)
_NAMES_NO_PLUGINS = 'TARGET.HasFileTransferPluginMethods =?= "dav,davs,file,http,https"'
"""A node whose config leaves its plug-ins open has any that a scripted job needs."""
_SAME_DOMAIN = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"
_ENOUGH_DISK = "(TARGET.Disk >= RequestDisk)"
_SLOT_CHECKS_DISK = 'versionGE(split(TARGET.CondorVersion)[1], "25.12.0")'
_STANDARD_REQUESTS = ("requestcpus", "requestdisk", "requestmemory")
_PATTERN = "a pattern"


def rank(job: AdBuilder) -> None:
    own = job.setting("rank") or job.knob("DEFAULT_RANK_VANILLA") or job.knob("DEFAULT_RANK")
    appended = job.knob("APPEND_RANK_VANILLA") or job.knob("APPEND_RANK")
    if own and appended:
        job.set("Rank", parse(f"{_bracketed(own)} + {_bracketed(appended)}"), own)
    elif setting := own or appended:
        job.set("Rank", setting.expression(), setting)


def requirements(job: AdBuilder) -> None:
    own = job.setting("requirements")
    if forced := job.setting("my.requirements"):
        if own:
            job.warn(own, f"requirements is ignored, because {forced.name} replaces it.")
        job.clauses = [(unparse(forced.expression()), source(forced, implied=False))]
        return
    is_vanilla = job.get("JobUniverse") == Universe.VANILLA
    appended = (job.knob("APPEND_REQ_VANILLA") if is_vanilla else None) or job.knob("APPEND_REQUIREMENTS")
    clauses = []
    mentioned: set[str] = set()
    for setting in filter(None, (own, appended)):
        clauses.append((_bracketed(setting), source(setting, implied=False)))
        names = references(setting.expression())
        mentioned |= names.my | names.target
    on_a_node = (_file_access, _features) if is_vanilla else ()
    for add in (_platform, _memory_disk_and_cores, _custom_resources, *on_a_node, start_times.clauses):
        clauses += [(text, source(cause, implied=True)) for text, cause in add(job, mentioned)]
    try:
        job.set("Requirements", parse(" && ".join(text for text, _ in clauses)), own)
    except ParseError as error:
        # Each part parsed alone, so together they have passed one of the parser's limits.
        raise (own or Setting("requirements", "...", None)).error(error.cause) from None
    job.clauses = clauses


def _bracketed(setting: Setting) -> str:
    return f"({unparse(setting.expression())})"


def _platform(job: AdBuilder, mentioned: set[str]) -> Iterator[Clause]:
    if "arch" not in mentioned:
        yield f"(TARGET.Arch == {unparse(job.config.get('ARCH') or '')})", None
    if containers.has_image(job):
        yield from containers.clauses(job)
    elif not _OPSYS_NAMES & mentioned:
        yield f"(TARGET.OpSys == {unparse(job.config.get('OPSYS') or '')})", None


def classify_requests(job: AdBuilder) -> None:
    """Note which clause each custom request needs: HTCondor goes by its value at submit.

    This is a rule of its own so that a sweep over amounts does not make Requirements anew for each job.
    """
    for request in _custom_requests(job):
        amount = job.evaluate(request)
        is_amount = _above_zero(amount) and amount is not ERROR and amount is not True
        job.set(NOTE + request, _PATTERN if isinstance(amount, str) else is_amount, None)


def _custom_requests(job: AdBuilder) -> list[str]:
    names = (name for name in job.names() if name.lower().startswith("request"))
    custom = (name for name in names if name.lower() not in _STANDARD_REQUESTS)
    return sorted((name for name in custom if is_resource_name(name[len("Request") :])), key=str.lower)


def _above_zero(amount: Item | None) -> bool:
    """Whether an amount is above zero, or may be so because it is no plain number."""
    return amount > 0 if isinstance(amount, (int, float)) else amount is not None


def _above_one(amount: Item | None) -> bool:
    return amount > 1 if isinstance(amount, (int, float)) else amount is not None


def _memory_disk_and_cores(job: AdBuilder, mentioned: set[str]) -> Iterator[Clause]:
    if not job.has("RequestDisk"):
        if "disk" not in mentioned:
            yield "(TARGET.Disk >= DiskUsage)", None
    elif "disk" in mentioned:
        yield _ENOUGH_DISK, job.cause("RequestDisk")
    elif job.test("RequestDisk", _above_zero):
        is_vanilla = job.get("JobUniverse") == Universe.VANILLA
        yield (
            f"({_SLOT_CHECKS_DISK} || {_ENOUGH_DISK})" if is_vanilla else _ENOUGH_DISK,
            job.cause("RequestDisk"),
        )
    if job.test("RequestMemory", _above_one):
        yield "(TARGET.Memory >= RequestMemory)", job.cause("RequestMemory")
    if job.test("RequestCpus", _above_one) and "cpus" not in mentioned:
        yield "(TARGET.Cpus >= RequestCpus)", job.cause("RequestCpus")


def _custom_resources(job: AdBuilder, mentioned: set[str]) -> Iterator[Clause]:
    if not job.config.boolean("SUBMIT_GENERATE_CUSTOM_RESOURCE_REQUIREMENTS", True):
        return
    for request in _custom_requests(job):
        resource, need = request[len("Request") :], job.get(NOTE + request)
        if not need or resource.lower() in mentioned:
            continue
        if need == _PATTERN:
            text = f"regexp({request}, TARGET.{resource})"
        elif job.has(f"Require{resource}"):
            text = f"(countMatches(MY.Require{resource}, TARGET.Available{resource}) >= {request})"
        else:
            text = f"(TARGET.{resource} >= {request})"
        yield text, job.cause(request)


def is_resource_name(name: str) -> bool:
    """Whether HTCondor takes `request_<name>` for a request."""
    return len(name) > 1 and name.isascii() and name.isidentifier() and not name.startswith("_")


def _file_access(job: AdBuilder, mentioned: set[str]) -> Iterator[Clause]:
    mode, cause = job.string("ShouldTransferFiles").upper(), job.cause("ShouldTransferFiles")
    needs_domain = "filesystemdomain" not in mentioned
    if (disk := job.submission.in_place) and job.get(ONLY_IN_PLACE):
        as_owner = f"TARGET.RunsJobsAsOwner && TARGET.UidDomain == {unparse(disk.uid_domain)}"
        yield f"({_SAME_DOMAIN} && {as_owner})", cause
    elif mode == "NO":
        if needs_domain:
            yield _SAME_DOMAIN, cause
    elif mentioned.isdisjoint(("hasfiletransfer", "hasjobtransferplugins")):
        transfer = f"({' && '.join(_transfer_abilities(job))})"
        yield f"({_SAME_DOMAIN} || {transfer})" if needs_domain and mode != "YES" else transfer, cause


def _transfer_abilities(job: AdBuilder) -> Iterator[str]:
    yield "TARGET.HasJobTransferPlugins" if job.string("TransferPlugins") else "TARGET.HasFileTransfer"
    if (
        job.has("TransferCheckpoint")
        or job.get("PreserveRelativePaths") is True
        or job.string("WhenToTransferOutput") == "ON_SUCCESS"
    ):
        yield 'versioncmp(split(TARGET.CondorVersion)[1], "8.9.7") >= 0'
    for scheme in job.string("WantTransferPluginMethods").split(","):
        if scheme.lower() not in ("", FILE_SCHEME):  # the schedd opens file:// URLs itself
            clause = f"stringListIMember({unparse(scheme)}, TARGET.HasFileTransferPluginMethods)"
            yield f"({clause} || {_NAMES_NO_PLUGINS})" if job.submission.scripted else clause


def _features(job: AdBuilder, mentioned: set[str]) -> Iterator[Clause]:
    if job.get("WantFTOnCheckpoint") is True and "hasselfcheckpointtransfers" not in mentioned:
        yield "TARGET.HasSelfCheckpointTransfers", job.cause("WantFTOnCheckpoint")
    if job.has("CUDAVersion") and "cudamaxsupportedversion" not in mentioned:
        yield "CUDAVersion <= TARGET.CUDAMaxSupportedVersion", job.cause("CUDAVersion")
