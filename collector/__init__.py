"""The collector: ads in, ads out; they expire."""
