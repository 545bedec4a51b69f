"""Writes each job's events to its user log, or keeps them for a spooled job."""
