"""Why a job is idle, for `condor_q -analyze`, by the same tests that matching makes."""
