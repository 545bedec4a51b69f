"""The wheel's chirp client."""

from _condorlet_stand_ins import from_the_wheel

from_the_wheel(__name__)
