"""Moves a job's files to and from URLs, by running file transfer plug-ins as processes of that job.

A plug-in has the job's account and confinement. It is handed its requests, and leaves its report, in a folder
of the sandbox. Since a job's own plug-in may put links there, that folder is reached only by its descriptor.
"""

import asyncio
import contextlib
import errno
import json
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

from condorlet.classad import ClassAd, ParseError, as_number, format_old, parse_ads, unparse
from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.lang.submit.arguments import job_environment
from condorlet.lang.text import as_bytes
from condorlet.model.transfer.disk import require_plain
from condorlet.model.transfer.faults import FILE_ERRORS, Fault, fault_of
from condorlet.model.transfer.plan import Plan
from condorlet.model.transfer.urls import UrlTransfer, method_of, without_secrets
from condorlet.proto.claims_pb2 import Exit
from condorlet.startd import files
from condorlet.startd.launch.failures import NotStarted
from condorlet.startd.launch.launcher import Launch, LaunchListener
from condorlet.startd.launch.starter_client import StarterClient
from condorlet.startd.slots.plugins import BUILT_IN, Plugin
from condorlet.startd.starter import messages
from condorlet.trees import remove_tree

log = logging.getLogger(__name__)

# HTCondor's subcodes. With any of these, the job is not held but runs again.
NOT_FOUND, NOT_OPERATIONAL, EXEC_FAILED, NO_RESULT = -1001, -1002, -1003, -1004

_IGNORES_JOBS_OWN = 2
_REPORT_BYTES, _REPORT_BYTES_EACH = 1 << 18, 1 << 13
_LONGEST_ERROR = 2000
_MOST_BYTES = 1 << 44
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


async def move(
    starter: StarterClient, launch: Launch, transfers: Sequence[UrlTransfer], upload: bool
) -> None:
    """Raises TransferFailed, or Lost. If it is cancelled, it first waits until no process is left."""
    own, batches = _jobs_own(launch), dict[Plugin | None, list[UrlTransfer]]()
    for each in transfers:
        method = method_of(each.url)
        plugin = own.get(method) or launch.slot.settings.plugins.by_method.get(method)
        batches.setdefault(plugin, []).append(each)
    first: files.TransferFailed | None = None
    for plugin, batch in batches.items():
        try:
            if plugin is None:
                raise Fault(f"this node has no plug-in for {batch[0].url}", NOT_FOUND)
            if plugin.from_job and _refusal(launch):
                raise Fault(
                    f"user-supplied plugin {os.path.basename(plugin.path)} not allowed", NOT_OPERATIONAL
                )
            for part in [[each] for each in batch] if plugin.protocol == 1 else [batch]:
                await _Invocation(launch, plugin, part, upload).run(starter)
        except Fault as fault:
            first = first or _failed(launch, fault, batch, upload)
            if not upload:  # Of the output, whatever can be saved is.
                break
    if first:
        raise first


def _refusal(launch: Launch) -> float:
    rule = launch.slot.settings.plugins.refuses_jobs_own
    return (as_number(rule.evaluate(launch.slot.ad, launch.job, launch.clock.now())) or 0) if rule else 0


def _jobs_own(launch: Launch) -> dict[str, Plugin]:
    if _refusal(launch) == _IGNORES_JOBS_OWN:
        return {}
    names = Plan(launch.job).plugin_names
    return {method: Plugin(f"{launch.scratch}/{name}", from_job=True) for method, name in names.items()}


def _failed(launch: Launch, fault: Fault, batch: list[UrlTransfer], upload: bool) -> files.TransferFailed:
    way, code = ("output", Reason.TransferOutputError) if upload else ("input", Reason.TransferInputError)
    detail = without_secrets(str(fault), (each.url for each in batch))[:_LONGEST_ERROR]
    log.info("job %d.%d: %r", launch.job.integer("ClusterId"), launch.job.integer("ProcId"), detail)
    head = f"Transfer {way} files failure at execution point using protocol {method_of(batch[0].url)}"
    return files.TransferFailed(code, fault.subcode, f"{head}. Details: {detail}")


class _Invocation:
    """One run of a plug-in."""

    def __init__(self, launch: Launch, plugin: Plugin, transfers: list[UrlTransfer], upload: bool) -> None:
        self._launch = launch
        self._plugin = plugin
        self._transfers = transfers
        self._upload = upload
        self._label = f"File transfer plugin {os.path.basename(plugin.path)}"
        self._folder = ""
        self._descriptor = -1
        self._outgrown = asyncio.get_running_loop().create_future()

    async def run(self, starter: StarterClient) -> None:
        rights = self._launch.rights
        try:
            try:
                command = await rights.in_thread(self._prepare, self._texts())
            except FILE_ERRORS as error:
                raise fault_of("writing to file", str(self._launch.scratch), error) from None
            ending = await self._execute(starter, command)
            await rights.in_thread(self._judge, ending)
        finally:
            if self._descriptor >= 0:
                os.close(self._descriptor)
            if self._folder:
                await rights.in_thread(remove_tree, self._folder)

    # Before

    def _texts(self) -> dict[str, str]:
        launch = self._launch
        if self._plugin != BUILT_IN:
            ads = {"job.ad": format_old(launch.job), "machine.ad": format_old(launch.slot.ad)}
            return ads | {"in": "".join(map(unparse, self._requests())), "out": "", "log": ""}
        speeds = {
            name: min(max(launch.job.integer(name, launch.slot.ad.integer(name, usual)), 0), 10**8)
            for name, usual in (("LowSpeedLimit", 1024), ("LowSpeedTime", 30))
        }
        asked = [{"Url": each.url, "LocalFileName": each.path, **speeds} for each in self._transfers]
        # A copy, since the job's account may not be able to read our installation.
        source = Path(files.__file__).with_name("web.py").read_text()
        return {"in": json.dumps(asked), "out": "", "log": "", "web.py": source}

    def _requests(self) -> Iterator[ClassAd]:
        job, methods = self._launch.job, sorted({method_of(each.url) for each in self._transfers})
        data = ClassAd()
        for method, name in (("", "PluginData"), *((each, f"{each}_PluginData") for each in methods)):
            if name in job and self._plugin.protocol >= 4:
                yield ClassAd({"Protocol": method, name: job[name]} if method else {name: job[name]})
            elif name in job:
                data[name] = job[name]
        for each in self._transfers:
            yield ClassAd({"Url": each.url, "LocalFileName": each.path, **dict(data.items())})

    def _prepare(self, texts: dict[str, str]) -> messages.Command:
        scratch = str(self._launch.scratch)
        self._folder = folder = tempfile.mkdtemp(prefix=".condor_plugin.", dir=scratch)
        self._descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        for name, text in texts.items():
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(name, flags, 0o600, dir_fd=self._descriptor), "wb") as file:
                file.write(as_bytes(text))
        argv, upload = [self._plugin.path], ["-upload"] * self._upload
        if self._plugin == BUILT_IN:
            argv = [_python(), "-I", "-S", "-B", f"{folder}/web.py", f"{folder}/in", f"{folder}/out", *upload]
        elif self._plugin.protocol == 1:
            argv += reversed(self._transfers[0]) if self._upload else self._transfers[0]
        else:
            argv += ["-infile", f"{folder}/in", "-outfile", f"{folder}/out", *upload]
        output = f"{folder}/log"
        return messages.Command(argv, self._environment(), scratch, os.devnull, output, output)

    def _environment(self) -> dict[str, str]:
        launch, folder, scratch = self._launch, self._folder, str(self._launch.scratch)
        given = launch.slot.settings.plugins.environment
        found = {"PATH": given["PATH"]} if self._plugin.from_job else dict(given)
        is_pelican = any(method_of(each.url) in ("osdf", "pelican", "stash") for each in self._transfers)
        starts = (f"{self._plugin.name}_", *["PELICAN_"] * is_pelican)
        with contextlib.suppress(CondorletError):  # The job is held for that when it starts.
            asked = job_environment(launch.job, scratch)
            found |= {name: value for name, value in asked.items() if name.upper().startswith(starts)}
        if proxy := launch.job.string("x509userproxy"):
            found["X509_USER_PROXY"] = f"{scratch}/{os.path.basename(proxy)}"
        return found | {
            "HOME": folder,
            "TMPDIR": folder,
            "_CONDOR_SCRATCH_DIR": scratch,
            "_CONDOR_JOB_AD": f"{folder}/job.ad",
            "_CONDOR_MACHINE_AD": f"{folder}/machine.ad",
        }

    # While it runs

    async def _execute(self, starter: StarterClient, command: messages.Command) -> Exit:
        launch, lifetime = self._launch, self._launch.slot.settings.plugins.lifetime
        if not self._plugin.from_job:
            given = launch.slot.settings.plugins.environment  # The command's has some of the job's too.
            trusted = [given.get(name) for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "X509_CERT_DIR")]
            shown = [path for path in (self._plugin.path, *trusted) if path and os.path.isabs(path)]
            launch.shown.update(dict.fromkeys(filter(os.path.exists, shown), False))
        command = launch.confine(command, network=not self._plugin.from_job)
        number, ended = starter.spawn(command, cast(LaunchListener, self))
        try:
            await asyncio.wait([ended, self._outgrown], timeout=lifetime, return_when=asyncio.FIRST_COMPLETED)
            if ended.done():
                return ended.result()
        except NotStarted as failure:
            cause = failure.text or os.strerror(failure.number)
            raise Fault(f"Failed to execute {self._plugin.path}: {cause}", EXEC_FAILED) from None
        finally:
            if not ended.done():
                await starter.kill_and_wait(number, ended)
        if self._outgrown.done():
            raise Fault(f"{self._label} used more memory than the job has.", errno.ENOMEM)
        raise Fault(f"{self._label} timed out after {lifetime:g} seconds.", errno.ETIME)

    def started(self) -> None:
        """The job has not, so nobody is told."""

    def used(self, measured: messages.Measurement) -> None:
        """Hold a job's own plug-in to the job's memory limit."""
        slot, job = self._launch.slot, self._launch.job
        if self._plugin.from_job and (rule := slot.settings.memory_limit) and not self._outgrown.done():
            limit = as_number(rule.evaluate(slot.ad, job))
            if limit and measured.resident_kib > limit * 1024:
                self._outgrown.set_result(None)

    # After

    def _judge(self, ending: Exit) -> None:
        """Raise Fault unless it went well. As in HTCondor, for input only the exit code counts."""
        ads = []
        with contextlib.suppress(ParseError):
            most = _REPORT_BYTES + _REPORT_BYTES_EACH * len(self._transfers)
            ads = parse_ads(self._read("log" if self._plugin.protocol == 1 else "out", most))
        for ad in ads[: len(self._transfers)]:
            if re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,31}", protocol := ad.string("TransferProtocol")):
                size = min(max(ad.integer("TransferTotalBytes"), 0), _MOST_BYTES)
                self._launch.by_plugins.append((protocol.upper(), size))
        by_signal = ending.HasField("signal")
        how = f"signal {ending.signal}" if by_signal else f"exit code {ending.code}"
        if not ads and self._plugin.protocol > 1:
            said = self._read("log", _REPORT_BYTES).strip().rpartition("\n")[2]
            detail = f"{self._label} exited ({how}) with no valid classads in its output file. {said}"
            raise Fault(detail.strip(), ending.signal if by_signal else NO_RESULT)
        failure = next(
            (ad for ad in ads if not ad.boolean("TransferSuccess", self._plugin.protocol == 1)), None
        )
        subcode = ending.signal if by_signal else ending.code << 8 or int(bool(self._upload and failure))
        if not subcode:
            return
        if failure and (error := failure.string("TransferError")):
            url = failure.string("TransferUrl") or self._transfers[0].url
            raise Fault(f"{error} ( URL file = {url} )", subcode)
        raise Fault(
            f"{self._label} failed unexpectedly with {how}, did not report a TransferError message.", subcode
        )

    def _read(self, name: str, most: int) -> str:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            with open(os.open(name, flags, dir_fd=self._descriptor), "rb") as file:
                require_plain(os.fstat(file.fileno()))
                self._launch.rights.vet(file.fileno())
                return os.fsdecode(file.read(most))
        except OSError:
            return ""


def _python() -> str:
    """Our own interpreter, or the system's if the rights in force cannot reach that."""
    ours = os.path.realpath(sys.executable)
    return ours if os.path.exists(ours) else shutil.which("python3", path=_SYSTEM_PATH) or ours
