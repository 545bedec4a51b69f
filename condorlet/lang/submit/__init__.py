"""HTCondor's submit language: from a submit file to job ads. See docs/submit-files.md.

`statements` reads the file and `items` its queue statements. `jobs` makes the ads with an `ad_builder`, which
runs the functions in `rules`; `commands` is the table of submit commands. `arguments` and
`match_time` serve the daemons when a job is about to run. Nothing here calls a pool.
"""

from condorlet.lang.submit.description import Description, read_submit
from condorlet.lang.submit.jobs import Cluster
from condorlet.lang.submit.origins import Origin

__all__ = ["Cluster", "Description", "Origin", "read_submit"]
