"""The names by which the spool knows a person's paths. Both the schedd and the commands work them out.

A name is a digest, so that whatever a path holds, its name is one harmless component.
"""

import functools
import hashlib

from condorlet.classad import ClassAd


def user_logs(job: ClassAd) -> list[str]:
    """The paths of the job's logs, on the machine from which it was submitted."""
    names = dict.fromkeys((job.string("UserLog"), job.string("DAGManNodesLog")))
    return [n if n.startswith("/") else f"{job.string('Iwd')}/{n}" for n in names if n and n != "/dev/null"]


def input_name(path: str) -> str:
    """The spool's name for an input file or folder. The path is as the job's plan spells it."""
    return _digest(path, 16)


@functools.lru_cache(256)
def log_name(path: str) -> str:
    return _digest(path, 6)


def _digest(path: str, size: int) -> str:
    return hashlib.blake2b(path.encode(errors="surrogatepass"), digest_size=size).hexdigest()
