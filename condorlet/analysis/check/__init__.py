"""Checks a submit file's policy with no pool. See docs/testing/check.md.

`reading` and `sampling` turn the file into a few checked jobs, one for each policy. `precedence`, `units`,
`names`, `operands` and `awaited_codes` read such a job's expressions, `site_rules` has them read the site's,
and `portability` says where a real pool would differ. `player` runs the job through the simulated pool in
each of the `scenarios`, which the report calls fates, and the checks in `plays` read what happened. `dags`
does all that for each node of a DAG. A check runs no command and writes no file.
"""

from condorlet.analysis.check.checking import Result, check_file
from condorlet.analysis.check.dags import check_dag
from condorlet.analysis.check.reading import Submitter
from condorlet.analysis.check.site import SiteConfig

__all__ = ["Result", "SiteConfig", "Submitter", "check_dag", "check_file"]
