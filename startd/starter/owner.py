"""Sets apart a job that runs as its submitter. It has that account's files, so only devices are hidden.

A user namespace would show the job all other accounts and groups as "nobody". So this is done as root.
"""

import ctypes
import fcntl
import os
import struct

from condorlet.startd.starter.identity import check, libc
from condorlet.startd.starter.messages import Confinement
from condorlet.startd.starter.view import HIDDEN

_NEW_MOUNTS, _NEW_NETWORK = 0x20000, 0x40000000
_BIND, _RECURSIVE, _SLAVE = 4096, 16384, 1 << 19
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def set_apart(confinement: Confinement) -> None:
    """Call it in the job's fork, before that gives up root."""
    if not confinement.network:
        check(libc.unshare(_NEW_NETWORK))
        loopback = struct.pack("16sh22x", b"lo", _UP)
        fcntl.ioctl(libc.socket(2, 2 | os.O_CLOEXEC, 0), _SET_INTERFACE_FLAGS, loopback)
    hidden = [os.fsencode(path) for path, level in confinement.view.items() if level == HIDDEN]
    # A container's root cannot mount. There, only CUDA_VISIBLE_DEVICES keeps a job to its GPUs.
    if hidden and not libc.unshare(_NEW_MOUNTS):
        check(libc.mount(b"", b"/", b"", ctypes.c_ulong(_RECURSIVE | _SLAVE), b""))
        for path in hidden:
            check(libc.mount(b"/dev/null", path, b"", ctypes.c_ulong(_BIND), b""))
