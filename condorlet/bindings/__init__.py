"""Stand-ins for HTCondor's Python bindings, `htcondor2` and `classad2`. See docs/python.md.

The real wheel installs those two names, so ours sit in `path/`, which is on no search path until
`condorlet env` or `shadowing` puts it there. The two packages in it only gather names from the modules
here. `backend` says which pool they call, and `lacking` lists what we leave out.

The bindings reach a pool through `condorlet.client`, and import neither the commands nor the testing kit.
The kit and the pytest plugin may use the names below, and no module of this package.
"""

from condorlet.bindings.backend import Backend, Target, using
from condorlet.bindings.shadowing import are_in_front, in_front

__all__ = ["Backend", "Target", "are_in_front", "in_front", "using"]
