"""condorlet's stand-in for HTCondor's `htcondor2`."""

from _condorlet_stand_ins import stand_in

stand_in(__name__)
