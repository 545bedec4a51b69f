"""Reads command lines: flags, job ids, constraints and file names, and which pool is meant.

It imports no other part of `commands`.
"""
