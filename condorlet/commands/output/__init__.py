"""Prints ads and their analysis, in HTCondor's tables and formats. Of `commands` it imports `options`."""
