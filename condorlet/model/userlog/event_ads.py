"""Reads the text of a user log's event into the attributes that HTCondor's bindings give it."""

import re
from collections.abc import Callable
from datetime import datetime

from condorlet.classad import ClassAd, ParseError, parse
from condorlet.errors import CondorletError
from condorlet.lang.text import trim
from condorlet.model.userlog.event_types import FileTransferEventType, JobEventType
from condorlet.model.userlog.reader import Event

_HEAD = re.compile(r"\S+ \S+ (?:(\d{4})-(\d\d)-(\d\d)|(\d\d)/(\d\d))[ T](\d\d:\d\d:\d\d(?:\.\d+)?)(Z?)\S* ?")
_CLASSES = {
    JobEventType.IMAGE_SIZE: "JobImageSize",
    JobEventType.JOB_RELEASED: "JobRelease",
    JobEventType.PRESKIP: "Future",
}
"""The event types whose MyType does not follow from their name."""

_INTEGER = r"-?\d{1,18}"
_EXIT = (
    rf"^\t\(1\) Normal termination \(return value (?P<ReturnValue>{_INTEGER})\)",
    rf"^\t\(0\) Abnormal termination \(signal (?P<TerminatedBySignal>{_INTEGER})\)",
    r"^\t\(1\) Corefile in: (?P<CoreFile>.*)",
)
_USAGE = tuple(
    rf"^\t\t(?P<{span}{place}Usage>Usr .*?)  -  {span} {place} Usage"
    for span in ("Run", "Total")
    for place in ("Remote", "Local")
)
_BYTES = tuple(
    rf"^\t(?P<{prefix}{way}Bytes>\d+)  -  {span} Bytes {way} By Job"
    for span, prefix in (("Run", ""), ("Total", "Total"))
    for way in ("Sent", "Received")
)
_SECOND_LINE = r"\A.*\n[ \t]*(?P<{}>.+)"
_CODES = rf"^\tCode (?P<HoldReasonCode>{_INTEGER}) Subcode (?P<HoldReasonSubCode>{_INTEGER})\n\Z"

_PATTERNS: dict[int, tuple[str, ...]] = {
    JobEventType.SUBMIT: (r"\A.*?host: (?P<SubmitHost>.*)",),
    JobEventType.EXECUTE: (r"\A.*?host: (?P<ExecuteHost>.*)", r"^\tSlotName: (?P<SlotName>.*)"),
    JobEventType.JOB_EVICTED: (
        rf"\A.* Code (?P<ReasonCode>{_INTEGER}) Subcode (?P<ReasonSubCode>{_INTEGER})",
        r"^\t(?:\(1\) Normal termination|\(0\) No core|\(1\) Corefile).*\n\t(?!Partitionable)(?P<Reason>.+)",
        r"^\tReason: (?P<Reason>.+)",
        *_EXIT,
        *_USAGE,
        *_BYTES,
    ),
    JobEventType.JOB_TERMINATED: (*_EXIT, *_USAGE, *_BYTES),
    JobEventType.IMAGE_SIZE: (
        rf"\A.*: (?P<Size>{_INTEGER})",
        *(
            rf"^\t(?P<{name}>{_INTEGER})  -  {name} of job"
            for name in ("MemoryUsage", "ResidentSetSize", "ProportionalSetSize")
        ),
    ),
    JobEventType.SHADOW_EXCEPTION: (_SECOND_LINE.format("Message"), *_BYTES),
    JobEventType.GENERIC: (r"\A(?P<Info>.+)",),
    JobEventType.JOB_ABORTED: (_SECOND_LINE.format("Reason"),),
    JobEventType.JOB_SUSPENDED: (rf"suspended: (?P<NumberOfPIDs>{_INTEGER})",),
    JobEventType.JOB_HELD: (r"\A.*\n\t(?!Reason unspecified\n)(?P<HoldReason>.+)", _CODES),
    JobEventType.JOB_RELEASED: (_SECOND_LINE.format("Reason"),),
    JobEventType.POST_SCRIPT_TERMINATED: (*_EXIT, r"^ +DAG Node: (?P<DAGNodeName>.*)"),
    JobEventType.REMOTE_ERROR: (
        r"\A\w+ from (?P<Daemon>\S+) on (?P<ExecuteHost>.*):$",
        _SECOND_LINE.format("ErrorMsg"),
        _CODES,
    ),
    JobEventType.JOB_DISCONNECTED: (
        r"\A(?P<EventDescription>.+)",
        _SECOND_LINE.format("DisconnectReason"),
        r"^ +Trying to reconnect to (?P<StartdName>\S+) (?P<StartdAddr>.*)",
    ),
    JobEventType.JOB_RECONNECTED: (
        r"\A(?P<EventDescription>Job reconnected) to (?P<StartdName>.*)",
        r"^ +startd address: (?P<StartdAddr>.*)",
        r"^ +starter address: (?P<StarterAddr>.*)",
    ),
    JobEventType.JOB_RECONNECT_FAILED: (
        _SECOND_LINE.format("Reason"),
        r"^ +Can not reconnect to (?P<StartdName>.*), rescheduling job\n\Z",
    ),
    JobEventType.PRESKIP: (_SECOND_LINE.format("SkipEventLogNotes"),),
    JobEventType.CLUSTER_SUBMIT: (r"\A.*?host: (?P<SubmitHost>.*)",),
    JobEventType.CLUSTER_REMOVE: (
        rf"Materialized (?P<NextProcId>{_INTEGER}) jobs from (?P<NextRow>{_INTEGER}) items",
    ),
    JobEventType.FILE_TRANSFER: (
        rf"^\tSeconds spent in queue: (?P<QueueingDelay>{_INTEGER})",
        r"^\tTransferring to host: (?P<Host>.*)",
    ),
}
"""Each group that matches is an attribute, and a later pattern overrides an earlier one."""

_STAGES = {"Entered": "QUEUED", "Started": "STARTED", "Finished": "FINISHED"}


def event_ad(event: Event, this_year: int) -> tuple[ClassAd, int]:
    """An event's attributes and its timestamp. `this_year` is for old logs, whose dates have no year."""
    if not (head := _HEAD.match(event.text)):
        raise CondorletError(f"An event has no date: {event.text[:60]!r}")
    year, month, day = head.group(1, 2, 3) if head[1] else (this_year, head[4], head[5])
    try:
        stamp = int(datetime.fromisoformat(f"{year}-{month}-{day}T{head[6]}{head[7]}").timestamp())
    except ValueError:
        raise CondorletError(f"An event has an impossible date: {event.text[:60]!r}") from None
    ad = ClassAd(
        {
            "MyType": _my_type(event.kind),
            "EventTypeNumber": event.kind,
            "EventTime": datetime.fromtimestamp(stamp).isoformat() + head[6][len("00:00:00") :],
            "Cluster": event.cluster,
            "Subproc": event.subproc,
        }
    )
    if event.proc >= 0:
        ad["Proc"] = event.proc
    ad.update(event_attributes(event))
    return ad, stamp


def event_attributes(event: Event) -> ClassAd:
    """The attributes that an event has beyond its type, its job and its time."""
    ad, head = ClassAd(), _HEAD.match(event.text)
    body = event.text[head.end() if head else 0 :].replace("\r\n", "\n")
    for pattern in _PATTERNS.get(event.kind, ()):
        if found := re.search(pattern, body, re.MULTILINE):
            for name, text in found.groupdict().items():
                is_integer = f"<{name}>{_INTEGER}" in pattern
                ad[name] = float(text) if name.endswith("Bytes") else int(text) if is_integer else text
    if read_rest := _READERS.get(event.kind):
        read_rest(ad, body)
    return ad


def _my_type(number: int) -> str:
    kind = next((each for each in JobEventType if each == number), None)
    if kind is None:
        return "FutureEvent"
    return (_CLASSES.get(kind) or kind.name.title().replace("_", "")) + "Event"


def _submitted(ad: ClassAd, body: str) -> None:
    notes = [trim(line) for line in body.removesuffix("\n").split("\n")[1:]]
    structured = [note for note in notes if note.startswith("[") and note.endswith("]")][:1]
    plain = [note for note in notes if note not in structured]
    ad.update({name: note for name, note in zip(("LogNotes", "UserNotes"), plain, strict=False) if note})
    if structured:
        _assign(ad, "StructuredNotes", structured[0])
    elif node := re.fullmatch(r"DAG Node: (.*)", ad.string("LogNotes")):
        ad["StructuredNotes"] = ClassAd({"DAGNodeName": node[1]})


def _executing(ad: ClassAd, body: str) -> None:
    _assignments(properties := ClassAd(), body)
    if len(properties):
        ad["ExecuteProps"] = properties


def _assignments(ad: ClassAd, body: str) -> None:
    for name, text in re.findall(r"(?m)^\t?(\w+) = (.*)", body):
        _assign(ad, name, text)


def _assign(ad: ClassAd, name: str, text: str) -> None:
    try:
        ad[name] = parse(text)
    except ParseError:
        ad[name] = text


def _ended(ad: ClassAd, body: str) -> None:
    ad["TerminatedNormally"] = "ReturnValue" in ad


def _evicted(ad: ClassAd, body: str) -> None:
    _ended(ad, body)
    if ad.get("ReasonSubCode") == 0:
        ad.discard("ReasonSubCode")
    ad["Checkpointed"] = "\n\t(1) Job was checkpointed" in body
    ad["TerminatedAndRequeued"] = "\n\t(0) Job terminated and was requeued" in body


def _terminated(ad: ClassAd, body: str) -> None:
    """Read the table of resources, whose columns end where their headings do."""
    _ended(ad, body)
    if not (table := re.search(r"(?m)^(\tPartitionable Resources *:.*)\n((?:\t   .*\n)*)", body)):
        return
    edges = [
        table[1].index(":") + 1,
        *(word.end() for word in re.finditer(r"Usage|Request|Allocated", table[1])),
    ]
    for row in table[2].splitlines():
        if name := re.match(r"\s*(\w+)", row):
            attributes = (f"{name[1]}Usage", f"Request{name[1]}", name[1], f"Assigned{name[1]}")
            for attribute, start, stop in zip(attributes, edges, [*edges[1:], None], strict=False):
                if text := row[start:stop].strip():
                    _assign(ad, attribute, text)


def _lost(ad: ClassAd, body: str) -> None:
    ad["EventDescription"] = "Job reconnect impossible: rescheduling job"


def _cluster_removed(ad: ClassAd, body: str) -> None:
    ad["Completion"] = 1 if "\tComplete" in body else 2 if "\tPaused" in body else 0


def _transfer(ad: ClassAd, body: str) -> None:
    if found := re.match(r"(Entered|Started|Finished) .*\b(in|out)put files", body):
        ad["Type"] = int(FileTransferEventType[f"{found[2].upper()}_{_STAGES[found[1]]}"])


_READERS: dict[int, Callable[[ClassAd, str], None]] = {
    JobEventType.SUBMIT: _submitted,
    JobEventType.EXECUTE: _executing,
    JobEventType.JOB_EVICTED: _evicted,
    JobEventType.JOB_TERMINATED: _terminated,
    JobEventType.POST_SCRIPT_TERMINATED: _ended,
    JobEventType.JOB_RECONNECT_FAILED: _lost,
    JobEventType.JOB_AD_INFORMATION: _assignments,
    JobEventType.CLUSTER_REMOVE: _cluster_removed,
    JobEventType.FILE_TRANSFER: _transfer,
}
