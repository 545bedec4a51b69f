"""The starter, the small process that spawns, measures and reaps jobs, and the startd's handle on it."""
