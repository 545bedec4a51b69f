"""What a config says of when the site's programs run, and as whom."""

import re
from typing import NamedTuple

from condorlet.errors import InputError
from condorlet.lang.config.config import Config

MODES = PERIODIC, WAIT_FOR_EXIT, ONE_SHOT, ON_DEMAND = ("periodic", "waitforexit", "oneshot", "ondemand")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}


class CronSchedule(NamedTuple):
    executable: str
    mode: str
    period: int
    slots: frozenset[int]


def cron_schedule(config: Config, name: str) -> CronSchedule:
    """Raises InputError for a name in STARTD_CRON_JOBLIST that cannot be run as it is described."""

    def refusal(suffix: str, wanted: str) -> InputError:
        place = config.place(knob := f"STARTD_CRON_{name}_{suffix}") or config.place("STARTD_CRON_JOBLIST")
        return InputError(place, f"the cron job {name} is skipped", f"{knob} must be {wanted}.")

    if not (executable := config.get(f"STARTD_CRON_{name}_EXECUTABLE")):
        raise refusal("EXECUTABLE", "the path of a program")
    if (mode := (config.get(f"STARTD_CRON_{name}_MODE") or PERIODIC).lower()) not in MODES:
        raise refusal("MODE", "Periodic, WaitForExit, OneShot or OnDemand")
    found = re.match(r"(?ia)(\d{1,9})([smh]|$)", config.get(f"STARTD_CRON_{name}_PERIOD") or "")
    period = int(found[1]) * _UNITS[found[2].lower()] if found else 0
    if (mode == PERIODIC and not period) or (mode == WAIT_FOR_EXIT and not found):
        raise refusal("PERIOD", "a time such as 30s, 5m or 1h")
    slots = config.words(f"STARTD_CRON_{name}_SLOTS")
    if not all(re.fullmatch(r"[0-9]{1,9}", word) for word in slots):
        raise refusal("SLOTS", "slots' numbers")
    return CronSchedule(executable, mode, max(period, 1), frozenset(map(int, slots)))


def condor_ids(config: Config) -> tuple[int, int] | None:
    """The uid and the gid in CONDOR_IDS, if it is set. Raises InputError."""
    if not (text := config.get("CONDOR_IDS")):
        return None
    if not (found := re.fullmatch(r"([0-9]{1,9})\.([0-9]{1,9})", text)):
        raise InputError(config.place("CONDOR_IDS"), f'CONDOR_IDS is "{text}"', "Write it as uid.gid.")
    return int(found[1]), int(found[2])
