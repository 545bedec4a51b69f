"""What goes where, worked out from the job's ad alone. Both sides ask the same plan."""

import errno
import posixpath
import re
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from condorlet.classad import ClassAd
from condorlet.lang.codes import Reason
from condorlet.lang.submit.plugins import job_plugins
from condorlet.lang.text import trim
from condorlet.model.transfer.faults import Fault
from condorlet.model.transfer.remaps import parse_remaps, remap
from condorlet.model.transfer.urls import UrlTransfer, joined, method_of, name_of, without_secrets

STDOUT = "_condor_stdout"
STDERR = "_condor_stderr"
NULL = "/dev/null"
LONGEST_PATH = 4096

POOL_FILES = frozenset(
    {STDOUT, STDERR, ".job.ad", ".machine.ad", ".update.ad", ".execution_overlay.ad", ".chirp.config"}
)
"""What the pool puts in a sandbox, which is not the job's output."""

PATH_ATTRIBUTES = (
    *("Iwd", "Cmd", "OrigCmd", "In", "Out", "Err", "UserLog", "OutputDestination", "CheckpointDestination"),
    *("TransferInput", "TransferOutput", "TransferCheckpoint", "TransferOutputRemaps"),
    *("OutputDirectory", "FailureFiles", "ManifestDir", "x509userproxy", "TransferPlugins"),
)
_OTHER_ATTRIBUTES = (
    *("TransferExecutable", "TransferOut", "TransferErr", "StreamOut", "StreamErr", "PreserveRelativePaths"),
    *("WhenToTransferOutput", "JobSuccessExitCode", "MaxTransferInputMB", "MaxTransferOutputMB"),
    *("WantFTOnCheckpoint", "SuccessCheckpointExitCode", "EraseOutputAndErrorOnRestart"),
    *("SpoolOnEvict", "LimitDirectoryAccess"),
)

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/]*)(.*)", re.DOTALL)


class Source(NamedTuple):
    """A file or folder to send."""

    path: str
    name: str
    """What it is called on arrival. Empty for a folder that sends only its contents."""
    counted: bool = True
    """Whether the file counts towards the size limit."""
    restored: bool = False


class Limit(NamedTuple):
    megabytes: int
    command: str
    code: Reason


class StandardStream(NamedTuple):
    """The job's standard output or error."""

    name: str
    """The file in the sandbox that the job writes."""
    path: str
    """As the submit file gives it."""
    streamed: bool


class Destination(NamedTuple):
    named: str
    """An absolute path that the submit file spells out. Symbolic links in it are the user's own choice."""
    below: tuple[str, ...] = ()
    """Further components that only the sandbox chose. They may not lead through a link."""

    @property
    def path(self) -> str:
        return posixpath.join(self.named, "/".join(self.below)) if self.below else self.named


def components(name: str) -> list[str]:
    """Split a name that a sender claims, which must stay inside whatever folder it is joined to."""
    if len(name) > LONGEST_PATH:
        raise Fault(f"{name[:200]}... is too long a path", errno.ENAMETOOLONG)
    parts = name.split("/")
    if "\0" in name or not {"", ".", ".."}.isdisjoint(parts):
        raise Fault(f"{name} is not a path inside the sandbox", errno.EPERM)
    return parts


def local_path(location: str) -> str:
    """A path as it is, or the path of a file:// URL."""
    if not (url := _URL.fullmatch(location)):
        return location
    if url[1].lower() != "file" or url[2] not in ("", "localhost") or not url[3]:
        raise Fault(
            f"cannot transfer {without_secrets(location)}: the only URL that can stand here is file:///path",
            errno.EPROTONOSUPPORT,
        )
    return unquote(url[3], errors="surrogateescape")


def manifest_folder(job: ClassAd) -> str:
    """The folder of the sandbox in which the job's manifest is kept; empty if it wants none."""
    if (named := job.string("ManifestDir")) or not job.boolean("ManifestDesired"):
        return named
    return f"{job.integer('ClusterId')}_{job.integer('ProcId')}_manifest"


class Plan:
    """One job's transfers. Methods raise Fault for what the ad asks and cannot be done."""

    def __init__(self, job: ClassAd) -> None:
        # A copy of the values, since threads consult the plan while the ad may be edited.
        names = (name for name in (*PATH_ATTRIBUTES, *_OTHER_ATTRIBUTES) if name in job)
        self.manifest = manifest_folder(job)
        self._job = job = ClassAd({name: job.evaluate(name) for name in names})
        self.iwd = job.string("Iwd", "/")
        self.output_directory = job.string("OutputDirectory")
        self.directory_limit = job.string("LimitDirectoryAccess")
        self._proxy = job.string("x509userproxy")
        self._preserve = job.boolean("PreserveRelativePaths")
        self._when = job.string("WhenToTransferOutput").upper()
        self.stdout = self._standard("Out", STDOUT)
        self.stderr = self._standard("Err", STDERR)
        if self.stdout and self.stderr and self._same_file(self.stdout.path, self.stderr.path):
            self.stderr = self.stdout
        self.standards = {each.name: each for each in (self.stdout, self.stderr) if each}
        self.streams = [name for name, each in self.standards.items() if each.streamed]

    # Input

    @property
    def sends_executable(self) -> bool:
        return self._job.boolean("TransferExecutable", True) and bool(self._job.string("Cmd"))

    @property
    def replaced_executable(self) -> str:
        """The name in the sandbox of an interactive job's own program; empty if it has none."""
        return _last_name(self._job.string("OrigCmd"))

    @property
    def executable(self) -> str:
        """The executable's path on the node: relative to the sandbox, unless it is absolute."""
        command = self._job.string("Cmd")
        return _last_name(command) if self.sends_executable else command

    @property
    def stdin(self) -> str | None:
        path = self._job.string("In")
        return None if path in ("", NULL) else _last_name(path)

    @property
    def proxy(self) -> str:
        """The name of the job's X.509 proxy in the sandbox; empty if it has none."""
        return _last_name(self._proxy)

    @property
    def has_input(self) -> bool:
        return bool(
            self.sends_executable
            or self._job.string("OrigCmd")
            or self.stdin
            or self._proxy
            or self._list("TransferInput")
            or self.plugin_names
        )

    @property
    def plugin_names(self) -> dict[str, str]:
        """By method, the names in the sandbox of the plug-ins that the job brings."""
        return {method: _last_name(path) for method, path in self._plugins.items()}

    def downloads(self, scratch: str) -> list[UrlTransfer]:
        """The input that the node fetches itself. Of two with the same name, the later wins."""
        entries = (*(self._list("TransferInput") or ()), self._job.string("In"))
        named = {name_of(entry): entry for entry in entries if "://" in entry and method_of(entry)}
        for name, url in named.items():
            if name in ("", ".", "..") or "\0" in url:
                raise Fault(f"{without_secrets(url)} does not end in a file's name", errno.EINVAL)
        return [UrlTransfer(url, posixpath.join(scratch, name)) for name, url in named.items()]

    def upload_url(self, name: str) -> str:
        """Where the node itself sends something of the sandbox; empty if it goes to the schedd."""
        if not self.may_upload:
            return ""
        base, is_standard = self._job.string("OutputDestination"), name in (STDOUT, STDERR)
        if method_of(base) and not is_standard:  # As in HTCondor, it beats any remap.
            return joined(base, name.split("/"))
        path, unnamed = remap(self._remaps, name, name.count("/") + 1)
        parts = path.split("/")
        cut = len(parts) - unnamed
        return joined(named, parts[cut:]) if method_of(named := "/".join(parts[:cut])) else ""

    @cached_property
    def may_upload(self) -> bool:
        return "://" in self._job.string("OutputDestination") + self._job.string("TransferOutputRemaps")

    def inputs(self) -> list[Source]:
        """The files to send to the job, in order. Of two with the same name, the later wins."""
        sources = [self._input(path)._replace(name=_last_name(path)) for path in self._plugins.values()]
        sources += [self._input(entry) for entry in self._list("TransferInput") or () if not method_of(entry)]
        if self._proxy:
            sources.append(self._input(self._proxy)._replace(name=self.proxy))
        if self.stdin and not method_of(self._job.string("In")):
            sources.append(self._input(self._job.string("In"))._replace(name=self.stdin))
        if self.replaced_executable:
            sources.append(self._input(self._job.string("OrigCmd"))._replace(name=self.replaced_executable))
        if self.sends_executable:
            sources.append(self._input(self._job.string("Cmd"))._replace(name=self.executable))
        return list(dict.fromkeys(reversed(sources)))[::-1]

    @property
    def input_limit(self) -> Limit | None:
        return self._limit("MaxTransferInputMB", "max_transfer_input_mb", Reason.MaxTransferInputSizeExceeded)

    # Output

    def outputs(self, scratch: str) -> list[Source] | None:
        """The listed output files; None if there is no list, so that new and changed files are meant."""
        entries = self._list("TransferOutput")
        return None if entries is None else [self._source(scratch, entry) for entry in entries]

    def failure_files(self, scratch: str) -> list[Source]:
        """What comes back from a job that has failed, beside its standard output and error."""
        return [self._source(scratch, entry) for entry in self._list("FailureFiles") or ()]

    def manifest_files(self, scratch: str) -> list[Source]:
        return [self._source(scratch, self.manifest)] if self.manifest else []

    def standard_outputs(self, scratch: str) -> list[Source]:
        """Standard output and error, unless they are streamed or are ordinary files of the sandbox."""
        names = [name for name in (STDOUT, STDERR) if name in self.standards and name not in self.streams]
        return [Source(posixpath.join(scratch, name), name) for name in names]

    @cached_property
    def never_output(self) -> frozenset[str]:
        """Names that are not sent back just for being new or changed."""
        executable = self.executable if self.sends_executable else ""
        return POOL_FILES | {
            executable,
            self.proxy,
            posixpath.basename(self._job.string("UserLog")),
        }

    def wants_output(self, exit_code: int | None) -> bool:
        """Whether the output comes back after this exit code, and not the failure files. None is a signal.

        As in HTCondor, WhenToTransferOutput has no say in it.
        """
        return "JobSuccessExitCode" not in self._job or exit_code == self._job.integer("JobSuccessExitCode")

    @property
    def output_limit(self) -> Limit | None:
        return self._limit(
            "MaxTransferOutputMB", "max_transfer_output_mb", Reason.MaxTransferOutputSizeExceeded
        )

    def destination(self, name: str, folder: bool = False) -> Destination:
        """Where a name that the sandbox sends may go."""
        if name in (STDOUT, STDERR) and name in self.standards and not folder:
            path, base = self.standards[name].path, ""
            if name not in self.streams:
                path, base = remap(self._remaps, path, 0)[0], self.output_directory
            if method_of(path):
                raise Fault(f"Remap of output file resulted in a URL: {without_secrets(path)}", errno.EPERM)
            return Destination(posixpath.join(self.iwd, base, local_path(path)))
        path, unnamed = remap(self._remaps, name, self._unnamed(name, folder))
        parts = path.split("/")
        cut = len(parts) - unnamed
        named = local_path("/".join(parts[:cut]) or "/" * path.startswith("/"))
        base = self.iwd if named.startswith("/") else self._output_folder()
        return Destination(posixpath.join(base, named), tuple(parts[cut:]))

    # Checkpoints

    @property
    def saves_on_eviction(self) -> bool:
        return self._when == "ON_EXIT_OR_EVICT"

    @property
    def returns_on_eviction(self) -> bool:
        """Whether what an eviction saves goes to the output's places, and not to the spool."""
        return self.saves_on_eviction and not self._job.boolean("SpoolOnEvict", True)

    @property
    def may_resume(self) -> bool:
        return self.saves_on_eviction or self._checkpoints_itself

    @property
    def resumes_standard_output(self) -> bool:
        """Whether standard output and error carry on from a checkpoint, or start afresh."""
        return self._checkpoints_itself or not self._job.boolean("EraseOutputAndErrorOnRestart", True)

    def checkpoint(self, scratch: str) -> list[Source] | None:
        """The files of a checkpoint: those that are listed for it, or else the `outputs`."""
        local_path(self._job.string("CheckpointDestination"))
        entries = self._list("TransferCheckpoint")
        return (
            self.outputs(scratch) if entries is None else [self._source(scratch, entry) for entry in entries]
        )

    @property
    def _checkpoints_itself(self) -> bool:
        return self._job.boolean("WantFTOnCheckpoint") or "SuccessCheckpointExitCode" in self._job

    # Reading the ad

    def _standard(self, attribute: str, name: str) -> StandardStream | None:
        path = self._job.string(attribute)
        if path in ("", NULL):
            return None
        if not self._job.boolean(f"Transfer{attribute}", True):
            return StandardStream(_last_name(path), path, streamed=False)
        return StandardStream(name, path, self._job.boolean(f"Stream{attribute}"))

    def _same_file(self, one: str, other: str) -> bool:
        return len({posixpath.normpath(posixpath.join(self.iwd, path)) for path in (one, other)}) == 1

    def _list(self, attribute: str) -> list[str] | None:
        text = self._job.evaluate(attribute)
        if not isinstance(text, str):
            return None
        return [entry for entry in map(trim, text.split(",")) if entry]

    def _limit(self, attribute: str, command: str, code: Reason) -> Limit | None:
        megabytes = int(self._job.number(attribute, -1))
        return Limit(megabytes, command, code) if megabytes >= 0 else None

    def _input(self, entry: str) -> Source:
        path = local_path(entry)
        return self._source(self.iwd, path)._replace(counted=path == entry)

    def _source(self, folder: str, entry: str) -> Source:
        return Source(posixpath.join(folder, entry), self._arrives_as(entry))

    def _arrives_as(self, entry: str) -> str:
        if self._preserve and not entry.startswith("/"):
            name = posixpath.normpath(entry)
            return "" if name == "." else name
        name = posixpath.basename(entry)
        return "" if name in (".", "..") else name

    def _output_folder(self) -> str:
        folder = local_path(self._job.string("OutputDestination")) or self.output_directory
        return posixpath.join(self.iwd, folder)

    @property
    def _plugins(self) -> dict[str, str]:
        return job_plugins(self._job.string("TransferPlugins"))

    @cached_property
    def _remaps(self) -> dict[str, str]:
        return parse_remaps(self._job.string("TransferOutputRemaps"))

    @cached_property
    def _output_names(self) -> frozenset[str]:
        listed = [*(self.outputs("") or ()), *self.failure_files(""), *self.manifest_files("")]
        return frozenset(source.name for source in listed)

    @cached_property
    def _deepest_output(self) -> int:
        return max((name.count("/") + 1 for name in self._output_names), default=0)

    def _unnamed(self, name: str, folder: bool) -> int:
        """How many of the name's last components the output list leaves open. Fault if it is not output."""
        parts = components(name)
        for length in range(min(len(parts), self._deepest_output), -1, -1):
            if "/".join(parts[:length]) in self._output_names:
                return len(parts) - length
        has_list = isinstance(self._job.get("TransferOutput"), str)
        if len(parts) == 1 and not (folder or has_list or name in self.never_output):
            return 1
        raise Fault(f"{name} is not among the job's output files", errno.EPERM)


def _last_name(location: str) -> str:
    if method_of(location):
        return name_of(location)
    name = posixpath.basename(location.rstrip("/"))
    return unquote(name, errors="surrogateescape") if _URL.fullmatch(location) else name
