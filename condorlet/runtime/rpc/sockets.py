"""Short paths for the Unix sockets in a pool folder."""

import os
import weakref


class SocketFolder:
    """A folder held open. A socket's path may have 107 bytes, and a pool's folder may be anywhere.

    Its paths last as long as this object, and never lead into another folder that has taken the name.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        weakref.finalize(self, os.close, self._descriptor)

    def path_of(self, name: str) -> str:
        return f"/proc/self/fd/{self._descriptor}/{name}"

    def target_of(self, address: str) -> str:
        """For gRPC: the socket of the daemon that has this loopback address. It is named by the port."""
        return f"unix:{self.path_of(address.rpartition(':')[2])}"
