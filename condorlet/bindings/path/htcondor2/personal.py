"""The wheel's `PersonalPool`, which starts a pool with `condor_master`."""

from _condorlet_stand_ins import from_the_wheel

from_the_wheel(__name__)
