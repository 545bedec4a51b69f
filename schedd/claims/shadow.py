"""The attributes that HTCondor's shadow keeps in a job's ad. A job that runs beside the schedd has none."""

from collections.abc import Mapping

from condorlet.classad import UNDEFINED, ClassAd
from condorlet.lang.codes import JobStatus, Reason
from condorlet.model.job_terms import freeze_requests, input_counts
from condorlet.proto.claims_pb2 import Ended, Transfer, Usage
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.schedd.queue import lifecycle

_NO_STATS = ClassAd()
_MOST_PROTOCOLS = 16
_FIRST_RUN = ClassAd(
    {"BytesSent": 0.0, "BytesRecvd": 0.0, "TransferInputStats": _NO_STATS, "TransferOutputStats": _NO_STATS}
)
_OUTPUT_FAILURES = (Reason.TransferOutputError, Reason.MaxTransferOutputSizeExceeded)


def note_start(ad: ClassAd, now: float) -> None:
    """The job has been given a slot."""
    if "InitialWaitDuration" not in ad:
        queued = ad.integer("JobMaterializeDate") or ad.integer("QDate")
        ad["InitialWaitDuration"] = max(int(now) - queued, 0)
        if "BytesSent" not in ad:
            ad.update(_FIRST_RUN)
    ad["JobCurrentReconnectAttempt"] = UNDEFINED
    ad["LastJobLeaseRenewal"] = int(now)
    ad["TransferInputFileCounts"] = input_counts(ad)


def note_execution(ad: ClassAd, now: float) -> None:
    ad["JobCurrentStartExecutingDate"] = int(now)
    ad["ActivationSetupDuration"] = max(int(now) - ad.integer("JobCurrentStartDate"), 0)


def note_usage(ad: ClassAd, before: Usage, usage: Usage) -> None:
    ad["ExecuteDirWasEncrypted"] = False
    if usage.HasField("cpus"):
        ad["CpusUsage"] = usage.cpus
    if usage.bytes_in or usage.bytes_out:
        ad["BytesRecvd"] = ad.number("BytesRecvd") + usage.bytes_in - before.bytes_in
        ad["BytesSent"] = ad.number("BytesSent") + usage.bytes_out - before.bytes_out
    if usage.scratch_files:
        ad["ScratchDirFileCount"] = max(usage.scratch_files, ad.integer("ScratchDirFileCount"))
    if usage.stdout_mtime:
        ad["StdoutMtime"] = usage.stdout_mtime
    if usage.stderr_mtime:
        ad["StderrMtime"] = usage.stderr_mtime


def note_transfer(ad: ClassAd, transfer: Transfer, now: float) -> None:
    short, way = ("Out", "Output") if transfer.output else ("In", "Input")
    ad[f"Transfer{short}{'Finished' if transfer.finished else 'Started'}"] = int(now)
    ad.update({f"Transferring{way}": not transfer.finished, "TransferQueued": False})
    if not transfer.finished:
        lifecycle.count(ad, f"Num{way}TransferStarts")
    elif amounts := _amounts(transfer):
        earlier, stats = ad.get(f"Transfer{way}Stats"), ClassAd()
        for name, amount in amounts.items():
            total = earlier.integer(f"{name}Total") if isinstance(earlier, ClassAd) else 0
            stats.update(
                {f"{name}LastRun": min(amount, 2**63 - 1), f"{name}Total": min(total + amount, 2**63 - 1)}
            )
        ad[f"Transfer{way}Stats"] = stats


def _amounts(transfer: Transfer) -> dict[str, int]:
    amounts: dict[str, int] = {}
    for name, moved in [("Cedar", transfer), *sorted(transfer.by_protocol.items())[:_MOST_PROTOCOLS]]:
        if moved.files and name.isascii() and name.isidentifier() and len(name) <= 32:
            amounts |= {f"{name}FilesCount": moved.files, f"{name}SizeBytes": moved.size}
    return amounts


def note_end(ad: ClassAd, ended: Ended, executed: bool, now: float) -> None:
    """The job's slot is free again, and its output has been delivered."""
    ad["LastJobLeaseRenewal"] = end = exited = int(now)
    began = max(ad.integer("JobCurrentStartExecutingDate"), ad.integer("JobLastCheckpointTime"))
    if "TransferQueued" in ad:
        for short, way in (("In", "Input"), ("Out", "Output")):
            if (is_unfinished := ad.get(f"Transferring{way}")) is not None:
                has_failed = short == "In" and ended.failed.code == Reason.TransferInputError
                finish = -1 if is_unfinished or has_failed else ad.integer(f"Transfer{short}Finished")
                start = ad.integer(f"Transfer{short}Started")
                if short == "Out" and start < began:  # there was no file to send
                    start = finish
                ad[f"JobCurrentStartTransfer{way}Date"], ad[f"JobCurrentFinishTransfer{way}Date"] = (
                    start,
                    finish,
                )
        if "TransferringOutput" in ad and (ended.HasField("exited") or ended.failed.code in _OUTPUT_FAILURES):
            exited = ad.integer("JobCurrentStartTransferOutputDate")
    # HTCondor does not wait to hear how the process of a job ends that its node has held.
    if is_heard := ended.HasField("process") and ended.failed.code != Reason.StartdHeldJob:
        lifecycle.note_exit(ad, ended.process)
    if executed:
        ad["ActivationDuration"] = max(end - ad.integer("JobCurrentStartDate"), 0)
        ad["ActivationTeardownDuration"] = max(end - exited, 0)
        if ended.HasField("exited") or is_heard:
            ad["ActivationExecutionDuration"] = max(exited - began, 0)
    if ended.failed.code in _OUTPUT_FAILURES and ended.process.HasField("code"):
        ad.update({"ExitReason": "Exited normally", "JobCoreDumped": False})


def epoch_ad(
    ad: ClassAd, requested: Mapping[str, float], now: float, vacated: JobEvent | None = None
) -> ClassAd:
    """The record of a run that has just ended. It shows the job before the queue has taken that in."""
    epoch = ad.copy()
    freeze_requests(epoch, requested)
    epoch["EpochAdType"], epoch["EpochWriteDate"] = "EPOCH", int(now)
    epoch["RunInstanceID"] = ad.integer("NumShadowStarts") - 1
    epoch["JobStatus"] = JobStatus.RUNNING.value
    if vacated is not None:
        lifecycle.note_vacate(epoch, vacated)
        if not vacated.cause.expression:  # a person's hold or removal is known only to the queue
            for name in ("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "RemoveReason"):
                epoch.discard(name)
    return epoch
