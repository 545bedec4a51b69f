"""Submits jobs together with their input."""

import contextlib
import errno
import glob
import os
import posixpath
import sqlite3
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from condorlet.classad import ClassAd
from condorlet.client.client import Client
from condorlet.client.requests import Submitted, clusters_in, submit_parts
from condorlet.client.shadow_folder import ShadowFolder
from condorlet.client.spooling import shadowed, signatures
from condorlet.client.spooling.logs import SpooledLog, copy_logs, logs_of
from condorlet.client.spooling.records import Records, Submit
from condorlet.errors import CondorletError
from condorlet.lang.submit import Description
from condorlet.lang.submit.ad_builder import ONLY_IN_PLACE
from condorlet.model.job_terms import is_of_local_universe
from condorlet.model.transfer.faults import FILE_ERRORS, Fault, fault_in, fault_of
from condorlet.model.transfer.match_time import as_pattern
from condorlet.model.transfer.packing import pack
from condorlet.model.transfer.plan import Plan, Source
from condorlet.model.transfer.spooled import input_name
from condorlet.proto import services
from condorlet.proto.internal.spool_pb2 import ShadowSubmit, SpoolPart
from condorlet.proto.schedd_pb2 import SubmitPart
from condorlet.proto.text import from_field
from condorlet.runtime.rpc.errors import Refused, RpcError

if TYPE_CHECKING:
    from condorlet.model.outcomes import Outcome

_INPUT_ATTRIBUTES = (
    "ClusterId",
    "Iwd",
    "Cmd",
    "OrigCmd",
    "TransferExecutable",
    "In",
    "TransferInput",
    "x509userproxy",
    "TransferPlugins",
)


def submit(
    client: Client, description: Description, outcomes: "Sequence[Outcome]" = ()
) -> tuple[list[Submitted], list[str]]:
    """As `Client.submit`, but the jobs' files go to the schedd with them.

    Their output waits there: to be fetched if the description asks to spool, and otherwise for the shadow.
    """
    try:
        with (parcel := Parcel(client, description)).gathering():
            parts = list(submit_parts(client.clusters_of(description), outcomes))
        if not parts:
            return [], []
        warnings = parcel.send(client, parts)
    except Fault as fault:
        raise CondorletError(f"ERROR: Failed to spool job files: {fault}. Nothing was queued.") from None
    try:
        warnings += parcel.begin_logs(client)
    except RpcError as error:  # The jobs are queued, so this must not look like a failed submit.
        warnings.append(f"The user log could not be begun yet: {error}.")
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


class Parcel:
    """What goes with a submit's jobs: their input, each file once for its cluster, and a shadow's record."""

    def __init__(self, client: Client, description: Description) -> None:
        description.spool(owner=client.whoami().name)
        self._description = description
        self._warnings: list[str] = []
        self._key = _signing_key(self._warnings) if client.is_remote else None
        self._sources: dict[str, Source] = {}
        self._logs: dict[SpooledLog, str] = {}
        self._last: list[object] = []
        self._record = Submit() if client.session and not description.submission.asks_to_spool else None
        self._shadow: tuple[ShadowFolder, ShadowSubmit] | None = None

    @contextlib.contextmanager
    def gathering(self) -> Iterator[None]:
        """Take note of each job that the description makes meanwhile. That may raise Fault."""
        shown = self._description.on_job

        def take(job: ClassAd) -> None:
            self._add(job)
            if shown:
                shown(job)

        self._description.on_job = take
        try:
            yield
        finally:
            self._description.on_job = shown

    def send(self, client: Client, parts: Sequence[SubmitPart]) -> list[str]:
        """Queue the jobs, and return the warnings. It is safe to repeat. Raises Fault or RpcError."""
        parts[-1].last = False
        spool = client.connect(services.BlockingSpool, "schedd")
        with contextlib.ExitStack() as stack:
            shadow = self._tell_shadow(client, stack)
            reply = client.retry_transfer(lambda: spool.submit(_messages(parts, self._sources, shadow)))
        return [*self._warnings, *map(from_field, reply.warnings)]

    def begin_logs(self, client: Client) -> list[str]:
        """Write the submit events to the user logs. Returns what went wrong."""
        if self._shadow and self._record:
            return shadowed.log_submit(client, *self._shadow, self._record)
        return copy_logs(client, self._logs)

    def _tell_shadow(self, client: Client, stack: contextlib.ExitStack) -> ShadowSubmit | None:
        """Store the record, and have the shadow run. Both come first, in case this process is killed."""
        if not (self._record and client.session):
            return None
        try:
            with Records(folder := shadowed.made_folder(client.session)) as records:
                stack.enter_context(folder.submitting())
                records.add(self._record)
        except (OSError, sqlite3.Error, CondorletError) as error:
            raise Refused(
                f"Cannot keep a record of the submit, so its results could not be delivered: {error}\n"
                "  Nothing was queued. Set XDG_STATE_HOME to a folder that you can write, or use -spool."
            ) from None
        self._shadow = folder, ShadowSubmit(shadow=records.shadow, submit=self._record.id)
        return self._shadow[1]

    def _add(self, job: ClassAd) -> None:
        if self._record:
            self._record.add(job)
            if is_of_local_universe(job):
                return
        if self._key:
            job[signatures.ATTRIBUTE] = signatures.sign(self._key, job)
        self._logs.update((log, path) for path, log in logs_of(job).items())
        if job.get(ONLY_IN_PLACE) is True:
            return
        if (input_values := [job.evaluate(name) for name in _INPUT_ATTRIBUTES]) == self._last:
            return
        self._last = list(input_values)
        for source in Plan(job).inputs():
            for path in _candidates(source.path):
                name = f"{job.integer('ClusterId')}/{input_name(path)}"
                if name not in self._sources:
                    _check_exists(path)
                    self._sources[name] = Source(path, name)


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


def _messages(
    parts: Sequence[SubmitPart], sources: dict[str, Source], shadow: ShadowSubmit | None
) -> Iterator[SpoolPart]:
    """The messages of one try. The files are read afresh each time, so that none is held in memory."""
    for part in parts:
        yield SpoolPart(jobs=part, shadow=shadow)
    with contextlib.closing(pack(sources.values(), None, keep_going=False)) as packed:
        for files in packed:
            if files.HasField("failure"):
                raise fault_in(files.failure)
            yield SpoolPart(files=files)
    yield SpoolPart(jobs=SubmitPart(cluster=parts[-1].cluster, last=True))
