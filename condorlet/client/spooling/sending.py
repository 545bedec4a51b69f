"""Submits jobs together with their input."""

import contextlib
import errno
import glob
import os
import posixpath
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from condorlet.classad import ClassAd
from condorlet.client.client import Client
from condorlet.client.requests import Submitted, clusters_in, submit_parts
from condorlet.client.spooling import signatures
from condorlet.client.spooling.logs import SpooledLog, copy_logs, logs_of
from condorlet.errors import CondorletError
from condorlet.lang.submit import Description
from condorlet.lang.submit.ad_builder import ONLY_IN_PLACE
from condorlet.model.transfer.faults import FILE_ERRORS, Fault, fault_in, fault_of
from condorlet.model.transfer.match_time import as_pattern
from condorlet.model.transfer.packing import pack
from condorlet.model.transfer.plan import Plan, Source
from condorlet.model.transfer.spooled import input_name
from condorlet.proto import services
from condorlet.proto.internal.spool_pb2 import SpoolPart
from condorlet.proto.schedd_pb2 import SubmitPart
from condorlet.proto.text import from_field
from condorlet.runtime.rpc.errors import RpcError

if TYPE_CHECKING:
    from condorlet.model.outcomes import Outcome

_INPUT_ATTRIBUTES = (
    "ClusterId",
    "Iwd",
    "Cmd",
    "TransferExecutable",
    "In",
    "TransferInput",
    "x509userproxy",
    "TransferPlugins",
)


def submit(
    client: Client, description: Description, outcomes: "Sequence[Outcome]" = ()
) -> tuple[list[Submitted], list[str]]:
    """As `Client.submit`, but the jobs' files go to the schedd with them, and their output waits there."""
    description.spool(owner=client.whoami().name)
    warnings: list[str] = []
    files = _SpooledFiles(_signing_key(warnings) if client.is_remote else None)
    shown = description.on_job

    def take(job: ClassAd) -> None:
        files.add(job)
        if shown:
            shown(job)

    description.on_job = take
    try:
        if not (parts := list(submit_parts(client.clusters_of(description), outcomes))):
            return [], []
        parts[-1].last = False
        spool = client.connect(services.BlockingSpool, "schedd")
        reply = client.retry_transfer(lambda: spool.submit(_messages(parts, files.sources)))
        warnings += map(from_field, reply.warnings)
    except Fault as fault:
        raise CondorletError(f"ERROR: Failed to spool job files: {fault}. Nothing was queued.") from None
    finally:
        description.on_job = shown
    try:
        warnings += copy_logs(client, files.logs)
    except RpcError as error:  # The jobs are queued, so this must not look like a failed submit.
        warnings.append(f"The user log could not be begun: {error}. condor_transfer_data will bring it.")
    return clusters_in(parts), warnings


def _signing_key(warnings: list[str]) -> bytes | None:
    try:
        return signatures.make_key()
    except OSError as error:
        warnings.append(
            f"Cannot keep a key in {signatures.key_file()}: {error.strerror}.\n"
            "  So these jobs' output can be fetched only with condor_transfer_data -into <folder>."
        )
        return None


class _SpooledFiles:
    """The input files and user logs of a submit: each once for its cluster, however many jobs name it."""

    def __init__(self, key: bytes | None) -> None:
        self.sources: dict[str, Source] = {}
        self.logs: dict[SpooledLog, str] = {}
        self._key = key
        self._last: list[object] = []

    def add(self, job: ClassAd) -> None:
        if self._key:
            job[signatures.ATTRIBUTE] = signatures.sign(self._key, job)
        self.logs.update((log, path) for path, log in logs_of(job).items())
        if job.get(ONLY_IN_PLACE) is True:
            return
        if (input_values := [job.evaluate(name) for name in _INPUT_ATTRIBUTES]) == self._last:
            return
        self._last = list(input_values)
        for source in Plan(job).inputs():
            for path in _candidates(source.path):
                name = f"{job.integer('ClusterId')}/{input_name(path)}"
                if name not in self.sources:
                    _check_exists(path)
                    self.sources[name] = Source(path, name)


def _candidates(path: str) -> list[str]:
    """The files that an input path may mean. A `$$()` is known only at the match, so all are sent."""
    if "$$(" not in path:
        return [path]
    pattern = as_pattern(path)
    if not posixpath.basename(pattern.rstrip("/")).strip("*"):
        raise Fault(f"{path} could be any file. Put some fixed text in its name", errno.EINVAL)
    if not (found := sorted(glob.glob(pattern))):
        raise Fault(f"no file here fits {path}", errno.ENOENT)
    return found


def _check_exists(path: str) -> None:
    """Raise for a missing file before anything is sent, so that a slip does not cost a long upload."""
    try:
        os.stat(path)
    except FILE_ERRORS as error:
        raise fault_of("reading from file", path, error) from None


def _messages(parts: list[SubmitPart], sources: dict[str, Source]) -> Iterator[SpoolPart]:
    """The messages of one try. The files are read afresh each time, so that none is held in memory."""
    for part in parts:
        yield SpoolPart(jobs=part)
    with contextlib.closing(pack(sources.values(), None, keep_going=False)) as packed:
        for files in packed:
            if files.HasField("failure"):
                raise fault_in(files.failure)
            yield SpoolPart(files=files)
    yield SpoolPart(jobs=SubmitPart(cluster=parts[-1].cluster, last=True))
