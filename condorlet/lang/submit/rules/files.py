"""Rules for a job's standard streams, its logs and the files that travel with it."""

import os
import re
from collections.abc import Callable

from condorlet.classad import parse
from condorlet.errors import InputError
from condorlet.lang.codes import Universe
from condorlet.lang.config.unsupported import PLUGINS, URLS
from condorlet.lang.submit.ad_builder import NOTE, ONLY_IN_PLACE, AdBuilder, Item, Rule
from condorlet.lang.submit.plugins import job_plugins
from condorlet.lang.submit.rules import containers, refusals
from condorlet.lang.submit.rules.program import FILE_SCHEME, URL, file_size
from condorlet.lang.submit.settings import KIB, Setting
from condorlet.lang.submit.writable import is_writable
from condorlet.lang.text import trim

_SEVERITY = f"{NOTE}file checks"
_NULL_FILE = "/dev/null"
_LISTS_OF_URLS = ("TransferInput", "TransferOutputRemaps", "OutputDestination")
_UNTIL_FETCHED = (
    "JobStatus == 4 && (time() - (CompletionDate ?: time())) < 864000 && "
    "(StageOutFinish ?: 0) < EnteredCurrentStatus"
)


def stream(command: str, attribute: str) -> Rule:
    """The rule for `input` (In), `output` (Out) or `error` (Err)."""
    transfer, streamed = f"transfer_{command}", f"stream_{command}"
    transfer_attribute, stream_attribute = f"Transfer{attribute}", f"Stream{attribute}"

    def rule(job: AdBuilder) -> None:
        setting, transferred, live = job.setting(command), job.setting(transfer), job.setting(streamed)
        job.set(attribute, setting.text if setting else _NULL_FILE, setting)
        if not setting or setting.text == _NULL_FILE or (transferred and not transferred.boolean()):
            job.set(transfer_attribute, False, transferred)
            return
        job.set(stream_attribute, live.boolean() if live else False, live)
        _check(job, _check_readable if command == "input" else _check_writable, setting, [setting.text])

    return rule


def log(command: str, attribute: str) -> Rule:
    def rule(job: AdBuilder) -> None:
        if setting := job.setting(command):
            job.set(attribute, os.path.join(job.string("Iwd"), setting.text), setting)
            _check(job, _check_writable, setting, [setting.text])

    return rule


def input_files(job: AdBuilder) -> None:
    image = containers.transferred_image(job)
    if setting := job.setting("transfer_input_files"):
        paths = setting.paths()
        job.set("TransferInput", ",".join(paths + image), setting)
        _check(job, _check_readable, setting, paths)
    elif image:
        job.imply("TransferInput", image[0], job.cause("ContainerImage"))


def output_files(job: AdBuilder) -> None:
    if setting := job.setting("transfer_output_files"):
        job.set("TransferOutput", ",".join(setting.paths()), setting)
    if job.has("OutputDestination") and (directory := job.cause("OutputDirectory")):
        raise directory.error("cannot go with output_destination", "Remove one of the two.")


def transfer_mode(job: AdBuilder) -> None:
    asked, when_asked = job.setting("should_transfer_files"), job.setting("when_to_transfer_output")
    setting = asked or job.knob("SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES")
    mode = _mode(setting) if setting else "IF_NEEDED"
    when = when_asked.choice("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS", "NEVER") if when_asked else "NEVER"
    if (disk := job.submission.in_place) and job.get("RunAsOwner") is False:
        disk = None
    if job.get("JobUniverse") in (Universe.SCHEDULER, Universe.LOCAL):
        disk = None  # It runs where it is submitted, beside its shadow.
    elif job.submission.spooled and not disk:
        if asked and mode == "NO":
            job.warn(asked, "a spooled job's files are transferred, though should_transfer_files is NO.")
        mode = "YES"
    if job.submission.asks_to_spool:
        job.imply("LeaveJobInQueue", parse(_UNTIL_FETCHED), None)
    if when_asked and when == "ON_EXIT_OR_EVICT" and mode == "IF_NEEDED":
        if asked:
            raise when_asked.error(
                "cannot go with should_transfer_files = IF_NEEDED", "Write: should_transfer_files = YES"
            )
        mode, setting = "YES", when_asked
    job.set("ShouldTransferFiles", mode, setting)
    if mode == "NO":
        lists = job.setting("transfer_input_files") or job.setting("transfer_output_files")
        if containers.transferred_image(job) and (image := job.cause("ContainerImage")):
            raise image.error("should_transfer_files is NO", "Add: transfer_container = false")
        if contrary := lists or (when_asked if when != "NEVER" else None):
            raise contrary.error("should_transfer_files is NO", "Remove one of the two.")
    else:
        job.set("WhenToTransferOutput", "ON_EXIT" if when == "NEVER" else when, when_asked)
    if mode != "YES":
        domain = disk.filesystem_domain if disk else job.config.get("FILESYSTEM_DOMAIN") or ""
        job.imply("FileSystemDomain", domain, None)
    if job.submission.in_place:  # A DAG's manager needs it too, to pass on to its nodes.
        job.imply("SubmitUmask", job.submission.in_place.umask, None)
    if disk and (mode == "NO" or (mode == "IF_NEEDED" and disk.on_every_node)):
        job.imply(ONLY_IN_PLACE, True, None)


def _mode(setting: Setting) -> str:
    return {"true": "YES", "false": "NO"}.get(setting.text.lower()) or setting.choice(
        "YES", "NO", "IF_NEEDED"
    )


def url_schemes(job: AdBuilder) -> None:
    schemes: set[str] = set()
    own = job_plugins(job.string("TransferPlugins"))
    for attribute in (*_LISTS_OF_URLS, "Cmd", "In", "Out", "Err"):
        found, setting = job.test(attribute, _schemes_in), job.cause(attribute)
        if not (found and setting):
            continue
        if any(scheme.lower() != FILE_SCHEME for scheme in found):
            if job.submission.checked or job.submission.scripted:
                refusals.refuse(job, setting, PLUGINS)
            elif attribute in ("Cmd", "Out", "Err"):
                refusals.refuse(job, setting, URLS)
        if attribute in _LISTS_OF_URLS and (wanted := {each for each in found if each.lower() not in own}):
            schemes |= wanted
            job.imply("WantTransferPluginMethods", ",".join(sorted(schemes, key=str.lower)), setting)


def _schemes_in(item: Item | None) -> set[str]:
    if not isinstance(item, str) or "://" not in item:
        return set()
    urls = (URL.match(entry.strip()) for entry in re.split("[,;=]", item))
    return {re.split("[+.-]", url[1])[-1] for url in urls if url}


def sizes(job: AdBuilder) -> None:
    """The first guesses at what the job needs, in KiB, which stand until it has run."""
    program = job.get("ExecutableSize")
    total = program = program if isinstance(program, int) else 0
    paths = [path for path in job.string("TransferInput").split(",") if path]
    if job.get("TransferIn") is not False:
        paths.append(job.string("In"))
    for path in paths:
        total += file_size(job, os.path.join(job.string("Iwd"), trim(path)))
    image, disk = job.setting("image_size"), job.setting("disk_usage")
    job.set("ImageSize", _positive_size(image) if image else program, image)
    job.set("DiskUsage", _positive_size(disk) if disk else total, disk)
    job.imply("TransferInputSizeMB", -(-total // 1024), job.cause("TransferInput"))


def _positive_size(setting: Setting) -> int:
    if size := setting.quantity(KIB):
        return size
    raise setting.error("must be a size above zero, such as 500M")


def file_checks(job: AdBuilder) -> None:
    """What a file that cannot be used means at submit. By default HTCondor checks only the executable."""
    asked = job.setting("skip_filechecks")
    if asked and asked.text.lower() == "warn":
        severity = "warning"
    else:
        severity = "" if (asked.boolean() if asked else job.submission.skip_file_checks) else "error"
    job.set(_SEVERITY, severity if job.submission.check_files else "", None)


def _check(
    job: AdBuilder, check: Callable[[AdBuilder, Setting, str], None], setting: Setting, names: list[str]
) -> None:
    if not (severity := job.get(_SEVERITY)):
        return
    try:
        for name in names:
            check(job, setting, name)
    except InputError as error:
        if severity == "error":
            raise
        job.warn(setting, f"{error.cause}.")


def _check_readable(job: AdBuilder, setting: Setting, name: str) -> None:
    path = os.path.join(job.string("Iwd"), name)
    if not ("$$(" in name or URL.match(name) or os.access(path, os.R_OK)):
        cause = "permission denied" if os.path.exists(path) else "no such file or directory"
        raise setting.error(f"cannot read {path}: {cause}")


def _check_writable(job: AdBuilder, setting: Setting, name: str) -> None:
    path = os.path.join(job.string("Iwd"), name)
    if "$$(" in name or URL.match(name):
        return
    folder = os.path.dirname(path)
    if os.path.isdir(path):
        raise setting.error(f"{path} is a directory")
    if not os.path.isdir(folder):
        raise setting.error(f"no such directory: {folder}")
    if not is_writable(path if os.path.exists(path) else folder):
        raise setting.error(f"cannot write {path}: permission denied")
