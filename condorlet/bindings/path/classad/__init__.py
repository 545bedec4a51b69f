"""condorlet's stand-in for `classad`, version 1 of HTCondor's bindings."""

from _condorlet_stand_ins import stand_in

stand_in(__name__)
