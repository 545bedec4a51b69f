"""Version 1 of HTCondor's bindings, `htcondor` and `classad`, as release 24.0 has them.

Each class is version 2's, with version 1's signatures, exceptions and kinds of ad.
"""
