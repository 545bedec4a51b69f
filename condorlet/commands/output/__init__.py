"""Prints ads and their analysis, in HTCondor's tables and formats."""
