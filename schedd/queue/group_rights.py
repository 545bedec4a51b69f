"""Which accounting groups the configuration lets a person with a token use."""

from condorlet.classad import ClassAd, parse
from condorlet.lang.config import Config

MAP = "AssignAccountingGroup"
"""The user map that gives each person's groups, named as in HTCondor's template."""

_MAPPED = parse(f'userMap("{MAP}", Owner)')


class GroupRights:
    """Each AccountingGroup has a priority of its own, so a free choice of name would defeat fair share."""

    def __init__(self, config: Config) -> None:
        self.has_map = MAP.lower() in map(str.lower, config.words("SCHEDD_CLASSAD_USER_MAP_NAMES"))
        self._listed = config.words("GROUP_NAMES")
        self._nice = config.get("NICE_USER_ACCOUNTING_GROUP_NAME") or "nice-user"

    def of(self, person: str) -> list[str]:
        """The person's groups, spelt as they must be: priorities are kept by exact name."""
        if not self.has_map:
            return [*self._listed, self._nice]
        mapped = _MAPPED.evaluate(ClassAd({"Owner": person}), None, 0)
        return [*(mapped.replace(",", " ").split() if isinstance(mapped, str) else ()), self._nice]
