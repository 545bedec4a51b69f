"""The table of a DAG's named submit descriptions."""

from __future__ import annotations

from condorlet.lang.dag.graph import Inline


class Descriptions:
    """SUBMIT-DESCRIPTIONs by name. As in HTCondor, all files' end up in one table, which every node reads.

    Of two with one name, a file's wins over its splices', and a splice's over those of splices whose names
    sort after its own. Within a file, and among the files on the command line, the last wins.
    """

    def __init__(self, warnings: list[str]) -> None:
        self.by_name: dict[str, Inline] = {}
        self._warnings = warnings

    def add(self, name: str, description: Inline, *, wins: bool) -> None:
        other = self.by_name.setdefault(name, description)
        used, unused = (description, other) if wins else (other, description)
        self.by_name[name] = used
        if used.text != unused.text:
            self._warnings.append(
                f'{unused.place}: as in HTCondor, every node that names "{name}" runs the description at '
                f"{used.place}, and none this one.\n  Give each its own name."
            )

    def merge(self, others: Descriptions) -> None:
        for name, description in others.by_name.items():
            self.add(name, description, wins=False)
