"""Whether a job's owner may write to a file or a folder.

HTCondor writes a job's files as its owner, who is never root. So here root too needs the owner's write bit.
"""

import contextlib
import os
import pwd
import stat


def is_writable(path: str) -> bool:
    """Whether the job's owner may write to a file or a folder that exists."""
    return not is_kept_from_root(os.stat(path)) and os.access(path, os.W_OK)


def is_kept_from_root(status: os.stat_result) -> bool:
    return not status.st_mode & stat.S_IWUSR and os.geteuid() == 0 and not _is_shipped_read_only(status)


def _is_shipped_read_only(status: os.stat_result) -> bool:
    """Whether this is `/` or root's home, to which Red Hat's systems give no write bit."""
    with contextlib.suppress(KeyError, OSError):
        return any(os.path.samestat(status, os.stat(path)) for path in ("/", pwd.getpwuid(0).pw_dir))
    return False
