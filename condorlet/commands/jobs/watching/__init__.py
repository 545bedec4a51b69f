"""The parts of condor_watch_q: the jobs' states, their source in a shared pool, and the display."""
