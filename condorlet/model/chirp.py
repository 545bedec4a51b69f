"""What a job may do through condor_chirp. The startd applies these rules, and the schedd checks again."""

import re
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.lang.config import Config

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class Wanted(NamedTuple):
    """The three groups of requests."""

    io: bool
    updates: bool
    delayed: bool


class ChirpRules:
    """What the config says about chirp."""

    def __init__(self, config: Config) -> None:
        is_on = config.boolean("ENABLE_CHIRP")
        self._io = is_on and config.boolean("ENABLE_CHIRP_IO")
        self._updates = is_on and config.boolean("ENABLE_CHIRP_UPDATES")
        self._delayed = is_on and config.boolean("ENABLE_CHIRP_DELAYED")
        self.most_delayed = config.integer("CHIRP_DELAYED_UPDATE_MAX_ATTRS")
        self.delayed_names = config.get("CHIRP_DELAYED_UPDATE_PREFIX") or ""
        self._patterns = [word.lower().partition("*") for word in config.words("CHIRP_DELAYED_UPDATE_PREFIX")]

    def granted(self, job: ClassAd) -> Wanted:
        io = self._io and job.boolean("WantIOProxy")
        updates = self._updates and job.boolean("WantRemoteUpdates", io)
        return Wanted(io, updates, self._delayed and job.boolean("WantDelayedUpdates", True))

    def may_be_delayed(self, name: str) -> bool:
        key = name.lower()
        return is_attribute_name(name) and any(
            key.startswith(head) and key[len(head) :].endswith(tail) if star else key == head
            for head, star, tail in self._patterns
        )


def wants_updates(job: ClassAd) -> bool:
    """Whether the job has asked to set any of its attributes, and to write in its log."""
    return job.boolean("WantIOProxy") or job.boolean("WantRemoteUpdates")


def is_attribute_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))
