"""The job attributes that a site keeps its users from changing."""

from condorlet.lang.config import Config
from condorlet.schedd.queue.group_rights import GroupRights


class FrozenAttributes:
    """The site's three lists, in lower case."""

    def __init__(self, config: Config) -> None:
        def listed(*knobs: str) -> frozenset[str]:
            return frozenset(name.lower() for knob in knobs for name in config.words(knob))

        self.immutable = listed("IMMUTABLE_JOB_ATTRS", "SYSTEM_IMMUTABLE_JOB_ATTRS")
        """Only a submit sets these."""
        self.protected = listed("PROTECTED_JOB_ATTRS", "SYSTEM_PROTECTED_JOB_ATTRS")
        """Only a submit or an administrator sets these."""
        self.secure = listed("SECURE_JOB_ATTRS", "SYSTEM_SECURE_JOB_ATTRS")
        """Only the schedd sets these."""
        self.all = self.immutable | self.protected | self.secure
        """What a job cannot change in its own ad."""
        self.ignores_secure = config.boolean("IGNORE_ATTEMPTS_TO_SET_SECURE_JOB_ATTRS")
        """Whether a submit that sets a secure attribute goes without it, or else is refused."""
        self.groups = GroupRights(config)
        """The values that each person may give AccountingGroup."""

    def kind_of(self, name: str, *, is_administrator: bool) -> str:
        """The word for an attribute that this caller may not edit; empty if they may."""
        key = name.lower()
        if key in self.immutable:
            return "immutable"
        if key in self.secure:
            return "secure"
        return "protected" if key in self.protected and not is_administrator else ""
