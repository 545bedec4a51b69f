"""Finds how the simulated pool's account of a job differs from HTCondor's."""

import re

# Attributes whose values cannot agree. Each must still be there on both sides or on neither, with one type.
VALUE_NOT_COMPARED = {
    "It is a length of real time.": (
        *("Activation*Duration", "Committed*Time", "CumulativeSlotTime", "InitialWaitDuration"),
        *("*RemoteWallClockTime", "*StatsLifetimeStarter"),
    ),
    "It is measured on a real process.": (
        *("*Remote*Cpu", "DiskUsage*", "ImageSize*", "ResidentSetSize*", "*Block*"),
        "ScratchDirFileCount",
    ),
    "It is the size of the kit's script, which has grown since the recording.": ("ExecutableSize*",),
    "It tells of the bytes or files of a transfer, and a scripted job moves none.": (
        *("BytesRecvd", "BytesSent", "Transfer*Stats", "TransferInputFileCounts", "SpooledOutputFiles"),
    ),
    "HTCondor leaves it at -1 if its shadow hears of the job's end first.": (
        "JobCurrentFinishTransfer*Date",
    ),
    "It names the pool, the build or the job.": (
        *(
            "ClusterId",
            "Out",
            "GlobalJobId",
            "*PublicClaimId",
            "CondorPlatform",
            "CondorVersion",
            "SubmitVersion",
        ),
    ),
}
# Attributes that may be on one side only.
NOT_COMPARED = {
    "It is how the simulated pool is given the outcomes, and keeps its place in them.": (
        "ScriptedOutcomes",
        "ScriptedTurn",
        "ScriptedStarts",
    ),
    "It depends on where in the negotiator's cycle the job arrives.": ("LastRejMatch*", "AutoCluster*"),
    "HTCondor is recorded with faster timers.": ("ScheddInterval",),
    "It is there only if the starter has sampled the job's processes twice.": ("CpusUsage",),
    "condor_q adds it to what it prints.": ("ServerTime",),
}


def _pattern(table):
    names = (name.replace("*", ".*") for names in table.values() for name in names)
    return re.compile("|".join(names), re.IGNORECASE)


_BY_TYPE, _LEFT_OUT = _pattern(VALUE_NOT_COMPARED), _pattern(NOT_COMPARED)
_DATE = re.compile(r"\b[1-9]\d{9}\b(?<!1073741824)")
_SAMPLED = re.compile(r"\A006|TriggerEventTypeNumber = 6\n")
"""The event for memory in use, which comes whenever a sample finds that it has grown, and its echo."""
_TRANSFER = re.compile(r"\A040|TriggerEventTypeNumber = 40\n")
"""The events of transfers are compared only among themselves: the job's start may be logged before one."""
_UNRELIABLE = re.compile(r"(?m)^040 .*Finished transferring output files\n\.\.\.\n(?=021)")
"""After a transfer has failed, HTCondor logs this or not, as it happens."""
_FAILED_TRANSFER = r'(Transfer \w+ files failure)[^"\n]*'
"""A scripted transfer has no file to name when it fails, so only the opening words are compared."""
_LOG_MASKS = (
    (r"\A\d+ \(\S+\) \S+ \S+ ", ""),
    (r"\d{4}-\d\d-\d\dT[\d:]+Z?", "TIME"),
    (r"(Usr|Sys) \d+ [\d:]+", r"\1 N"),
    (r"(?m)^\t\d+(  -  .* Bytes)", r"\tN\1"),
    (r"(?m)^(\t   Time\w+ \(s\)) *:.*", r"\1"),
    (r"(?m)^(\t   \S.*?) *:.*?(\S+) +(\S+) *$", r"\1 \2 \3"),
    (r"(?m)^CpusUsage = .*\n", ""),
    (r"(?m)^(Cluster|Proc|EventTime|\w+Bytes|\w+Usage|Time\w+) = .*", r"\1"),
    (r"\A(Error from starter.*\n\t).*(failed to send file|files failure).*", r"\1FAILED TRANSFER"),
    (_FAILED_TRANSFER, r"\1"),
    (r" +", " "),
)
ABSENT = "(absent)"


def differences(takes, ours):
    """By kind, (HTCondor's value, ours) for each thing in which we match none of HTCondor's takes."""
    mine, theirs = _facts(_as_far_as_logged(ours, takes[0])), [_facts(take) for take in takes]
    for name in ("error", "endings", "refusals", "status"):  # whatever else differs follows from these
        if all(each.get(name) != mine.get(name) for each in theirs):
            return {name: (theirs[0].get(name, ABSENT), mine.get(name, ABSENT))}
    found = {}
    for name in sorted({*mine, *theirs[0]}):
        value = mine.get(name, ABSENT)
        if all(each.get(name, ABSENT) != value for each in theirs):
            real = theirs[0].get(name, ABSENT)
            how = "missing" if value == ABSENT else "extra" if real == ABSENT else "differs"
            found[f"{name}: {how}"] = real, value
    return found


def _as_far_as_logged(ours, take):
    """Our account, less what HTCondor's log does not tell of an attempt."""
    for mine, real in zip(ours.get("attempts", ()), take.get("attempts", ()), strict=False):
        mine["requested"] = {name: n for name, n in mine["requested"].items() if name in real["requested"]}
        if mine["ending"] == real["ending"] == "removed":
            mine.update(code=real["code"], subcode=real["subcode"])
        if not real["cpus"]:  # it ran beside the schedd
            mine.update(cpus=0, memory=0, disk=0)
            if real["ending"] == "held":
                mine.update(exit_code=None, signal=None)
    return ours


def _facts(account):
    if "error" in account:
        return {"error": account["error"].partition("\n")[0]}
    attempts = account["attempts"]
    log = _UNRELIABLE.sub("", account["log"])
    entries = [each for each in log.split("...\n") if each and not _SAMPLED.search(each)]
    facts = {
        "refusals": account["refusals"],
        "status": account["ad"]["JobStatus"],
        "endings": [f"{each['ending']} {each['code']}/{each['subcode']}" for each in attempts],
        "events": [kind for kind in account["events"] if kind not in _NOT_IN_A_LOG],
        "log": " ".join(entry[:3] for entry in entries if not _TRANSFER.search(entry)),
    }
    for name in attempts[0] if attempts else ():
        facts[f"attempts' {name}"] = [each[name] for each in attempts]
    for code in {entry[:3] for entry in entries}:
        texts = [_masked(entry) for entry in entries if entry.startswith(code)]
        facts[f"text of {code}"] = sorted(texts) if code == "028" else texts
    for name, text in account["ad"].items():
        if not _LEFT_OUT.fullmatch(name):
            facts[f"ad {name}"] = _type(text) if _BY_TYPE.fullmatch(name) else _value(text)
    return facts


_NOT_IN_A_LOG = ("measured", "transfer", "edited", "checkpointed", "deferred")
"""The kinds of event that only a pool of our own can tell of, or that the log's comparison covers."""


def _masked(entry):
    for pattern, replacement in _LOG_MASKS:
        entry = re.sub(pattern, replacement, entry)
    return _DATE.sub("DATE", entry)


def _value(text):
    if text.startswith("[") and text.endswith("]"):  # an ad's attributes have no order
        text = "[" + "; ".join(sorted(part.strip() for part in text[1:-1].split(";"))) + "]"
    return _DATE.sub("DATE", re.sub(_FAILED_TRANSFER, r"\1", text))


def _type(text):
    shapes = {"integer": r"-?\d+", "real": r"-?[\d.]+(E[-+]\d+)?", "string": '".*"', "ad": r"\[.*\]"}
    return next((f"<{kind}>" for kind, shape in shapes.items() if re.fullmatch(shape, text, re.I)), text)
