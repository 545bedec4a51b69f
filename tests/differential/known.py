"""The differences from HTCondor that the cases show and that are left, each with its reason."""

import re
from typing import NamedTuple


class Known(NamedTuple):
    reason: str
    kinds: str
    """A pattern for the kinds of difference that it accounts for."""
    cases: str = ""
    """A pattern that is found in the description of each case in which it does."""


KNOWN = (
    Known(
        "HTCondor counts a hold again whenever it finds the rule still true while the job is leaving. "
        "How often depends on timing, and we count one.",
        r"ad Num(Holds|Vacates)(ByReason)?: differs",
        r"allowed_\w+_duration",
    ),
    Known(
        "After a failed transfer, these depend on which of the starter's last messages the shadow has read.",
        r"ad (ScratchDirFileCount|StdoutMtime|TransferOutFinished): (missing|extra)",
        r"Held\(code=1[23]",
    ),
    Known(
        "For a program that the node has killed outright, HTCondor records signal 9, exit code 0 or nothing, "
        "as it happens. We record the signal.",
        r"ad Exit(Code|Signal|Reason): (missing|extra)",
        r'(?s)WANT_VACATE = false.*MY.Stop = "PREEMPT"',
    ),
    Known(
        "HTCondor sets an attribute that a transform deletes to undefined. We delete it.",
        r"ad Project: missing",
        r"DELETE Project",
    ),
    Known(
        "We keep no statistics over a sliding window.",
        r"ad (RecentBlock\w+|(Recent)?StatsLifetimeStarter): missing",
    ),
    Known(
        "They are HTCondor's own bookkeeping, which its manual does not describe.",
        r"ad (NumCkpts_RAW|InitialJobStatus|StartdPrincipal|SpooledOutputFiles): missing",
    ),
    Known(
        "On releasing a job submitted on hold, HTCondor sets these to undefined. We delete them.",
        r"ad HoldReason(Code)?: missing",
        r"(?m)^hold = true",
    ),
)


def account_for(kind, description):
    """The known difference that a case's difference is one of, or None."""
    return next((k for k in KNOWN if re.fullmatch(k.kinds, kind) and re.search(k.cases, description)), None)
