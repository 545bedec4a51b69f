"""HTCondor's user log: `reader` reads its events."""
