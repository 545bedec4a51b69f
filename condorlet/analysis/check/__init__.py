"""Checks a submit file's policy with no pool. See docs/check.md.

`reading` and `sampling` turn the file into a few subjects, one for each policy. `precedence`, `units`,
`names`, `operands` and `awaited_codes` read a subject's expressions. `player` runs it through the simulated
pool under each of the `fates`, and `growth`, `endings` and `conflicts` read what happened. `dags` does
all that for each node of a DAG.
"""

from condorlet.analysis.check.checking import Checked, Result, check_file
from condorlet.analysis.check.dags import check_dag
from condorlet.analysis.check.reading import Submitter
from condorlet.analysis.check.site import Site

__all__ = ["Checked", "Result", "Site", "Submitter", "check_dag", "check_file"]
