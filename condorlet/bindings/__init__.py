"""Stand-ins for HTCondor's Python bindings, `htcondor2` and `classad2`. See docs/python.md.

The real wheel installs those two names, so ours sit in `path/`, which is on no search path until
`condorlet env` or `shadowing` puts it there. Its modules only take the names that `packages` lists.
`backend` says which pool they call, `lacking` lists what we leave out, and `version1` is the older API.

The bindings reach a pool through `condorlet.client`, and import neither the commands nor the testing kit.
The kit and the pytest plugin may use the names below, and no module of this package.
"""

from condorlet.bindings.backend import Backend, Target, using
from condorlet.bindings.shadowing import are_in_front, in_front

__all__ = ["Backend", "Target", "are_in_front", "in_front", "using"]
