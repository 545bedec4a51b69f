"""A small HTCondor pool that installs with pip and needs no root."""

__version__ = "0.1.0"

HTCONDOR_VERSION = "25.14.1"
"""The HTCondor release whose behaviour we follow, and which `if version >= ...` compares with."""
