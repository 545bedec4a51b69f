"""Reads command lines: flags, job ids, constraints and file names."""
