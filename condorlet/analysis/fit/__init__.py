"""Sizes and describes a pool's nodes so that a file's jobs can run. See docs/testing/fit.md.

`demands` reads what the jobs ask of a node, with the requests that `growth` finds by playing them. `search`
looks for a `description` of a machine that meets it all, trying the values that `guesses` offers, and
`fitter` turns that into lines of configuration.
"""

from condorlet.analysis.check.reading import Submitter
from condorlet.analysis.fit.fitter import Fitter, assumptions, starting_config

__all__ = ["Fitter", "Submitter", "assumptions", "starting_config"]
