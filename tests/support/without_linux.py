"""Makes this process look as one on macOS does: without Linux's own calls, constants, /proc and /sys.

python -c "import support.without_linux; ..."
"""

import asyncio  # noqa: F401  (each unused one chooses its code by the platform, and has some for macOS)
import builtins
import ctypes
import errno
import fcntl
import io
import os
import re
import resource
import select
import selectors
import signal
import socket
import sys
import sysconfig
import tempfile
import time
import urllib.request  # noqa: F401

import psutil  # noqa: F401

_LINUX_ONLY = {
    os: r"sched_(get|set|rr).*|pidfd_open|P_PIDFD|pipe2|waitid|fdatasync|posix_fa.*|.*xattr|[gs]etres[ug]id|"
    r"eventfd.*|memfd_create|timerfd.*|splice|copy_file_range|getrandom|unshare|setns|"
    r"O_(PATH|TMPFILE|DIRECT|NOATIME)|ST_NO(EXEC|DEV|ATIME)",
    time: r"CLOCK_(BOOTTIME|TAI)|pthread_getcpuclockid",
    resource: r"prlimit|RLIMIT_(MSGQUEUE|NICE|RTPRIO|RTTIME|SIGPENDING)|RUSAGE_THREAD",
    signal: r"pidfd_send_signal|SIG(RTMIN|RTMAX|PWR|STKFLT|POLL|CLD)|sigwaitinfo|sigtimedwait",
    select: r"epoll|EPOLL.*",
    selectors: r"EpollSelector",
    socket: r"SO_(PEERCRED|PASSCRED)|SOCK_(CLOEXEC|NONBLOCK)|AF_(NETLINK|PACKET)",
    fcntl: r"F_(OFD_.*|[GS]ETPIPE_SZ|NOTIFY|[GS]ETLEASE)|FICLONE.*",
}
_LINUX_SYMBOLS = r"prctl|cap[gs]et|setfs[ug]id|syncfs|inotify.*|unshare|renameat2"
_LINUX_FILES = r"/proc(/.*)?|/sys(/.*)?|/dev/shm(/.*)?|/etc/os-release|/usr/lib/os-release"


def _blind(call):
    def blinded(path=".", *arguments, **options):
        if not isinstance(path, int) and re.fullmatch(_LINUX_FILES, os.fsdecode(path)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return call(path, *arguments, **options)

    return blinded


def _symbol(library, name, find=ctypes.CDLL.__getitem__):
    if re.fullmatch(_LINUX_SYMBOLS, name):
        raise AttributeError(f"dlsym(RTLD_DEFAULT, {name}): symbol not found")
    return find(library, name)


sysconfig.get_config_vars()  # their file is named after the platform
for module, pattern in _LINUX_ONLY.items():
    for name in [name for name in vars(module) if re.fullmatch(pattern, name)]:
        delattr(module, name)
for name in ("open", "stat", "lstat", "listdir", "scandir", "readlink"):
    setattr(os, name, _blind(getattr(os, name)))
builtins.open = io.open = _blind(open)
ctypes.CDLL.__getitem__ = _symbol
tempfile._O_TMPFILE_WORKS = False
selectors.DefaultSelector = selectors.PollSelector
sys.platform = "darwin"
os.uname = lambda: os.uname_result(("Darwin", "Anns-MacBook.local", "24.0.0", "Darwin Kernel", "arm64"))
