"""condor_chirp: how a running job reads and sets its own attributes, and writes in its user log.

A node copies this file for its jobs to run, so it imports only from the standard library.
"""

import errno
import os
import re
import socket
import sys

REQUESTS = {
    "get_job_attr": ["job_attribute"],
    "get_job_attr_delayed": ["job_attribute"],
    "set_job_attr": ["job_attribute", "attribute_value"],
    "set_job_attr_delayed": ["job_attribute", "attribute_value"],
    "ulog": ["text"],
    "whoami": [],
    "whoareyou": ["remotepath"],
}
_FILE_COMMANDS = """
    fetch put remove read write rmdir getdir link readlink stat lstat statfs access chmod chown lchown
    truncate utime
"""
_ERRNOS = {-1: errno.EACCES, -2: errno.EACCES, -3: errno.ENOENT, -5: errno.EFBIG, -8: errno.EINVAL}
_FAILED = 255
_ROOM = b"5120"
"""What HTCondor's command offers for a name. It is more than a starter takes, so whoami fails there too."""


def main(argv: list[str]) -> int:
    command, *words = argv or ["-h"]
    if command in _FILE_COMMANDS.split():
        print(
            f"condor_chirp {command}: condorlet's chirp does not reach the submit side's files.\n"
            "  Use transfer_input_files and transfer_output_files, or stream_output.",
            file=sys.stderr,
        )
        return _FAILED
    if command not in REQUESTS or len(words) != len(REQUESTS[command]):
        if command not in REQUESTS:
            print("Usage:" if command.startswith("-") else f"Unknown command {command}\nUsage:")
        for name in [command] if command in REQUESTS else REQUESTS:
            print("condor_chirp", name, *REQUESTS[name])
        return _FAILED
    try:
        result, text = _call(command, words)
    except (OSError, ValueError) as error:
        print(f"cannot chirp_connect to condor_starter: {error}", file=sys.stderr)
        return _FAILED
    if command.startswith(("get", "who")):
        sys.stdout.buffer.write(b"(null)\n" if result < 0 and command.startswith("get") else text + b"\n")
    if command.startswith("get"):
        return 0  # as in HTCondor, even if it has failed
    if result < 0:
        number = _ERRNOS.get(result, errno.EIO)
        sys.stdout.buffer.write(f"\tError: {number} ({os.strerror(number)})\n".encode())
    return _FAILED if result < 0 else result


def _call(command: str, words: list[str]) -> tuple[int, bytes]:
    """Make one request. Returns the number that answers it, and the text that follows."""
    folder = os.environ.get("_CONDOR_SCRATCH_DIR", ".")
    with open(os.environ.get("_CONDOR_CHIRP_CONFIG", f"{folder}/.chirp.config"), "rb") as file:
        host, port, cookie = file.read().split()
    # No escape hides a line break from the server, and what followed it would be a request of its own.
    request = [re.sub(rb"[\s\\]", rb"\\\g<0>", os.fsencode(word).replace(b"\n", b" ")) for word in words]
    if command.startswith("who"):
        request.append(_ROOM)
    with socket.create_connection((host.decode(), int(port))) as server, server.makefile("rb") as answers:
        server.sendall(b"cookie %s\n" % cookie)
        if int(answers.readline()) < 0:
            raise OSError("it refused the cookie")
        server.sendall(b" ".join([command.encode(), *request]) + b"\n")
        result = int(answers.readline())
        return result, answers.read(max(result, 0)) if command.startswith(("get", "who")) else b""


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
