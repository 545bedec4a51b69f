"""The shadow's process. Its arguments are its folder, and the descriptor of the lock that it was handed.

It exits with 0 when it should not be started again before the next command.
"""

import logging
import os
import sys
from pathlib import Path

from condorlet.client.client import Client
from condorlet.client.routes import client_of_login
from condorlet.client.shadow_folder import ShadowFolder
from condorlet.errors import CondorletError
from condorlet.shadow.rounds import TokenChanged, serve

log = logging.getLogger("condorlet.shadow")


def main(path: str, lock: str) -> int:
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.WARNING)
    os.set_inheritable(int(lock), False)
    folder = ShadowFolder(Path(path))

    def connect() -> Client:
        client = client_of_login(folder.path)
        assert client.session
        if ShadowFolder.of(client.session.pool, client.session.caller.name).path.name != folder.path.name:
            raise CondorletError("The token is now another person's, or another pool's.")
        return client

    try:
        if folder.path.exists():
            serve(folder, int(lock), connect)
    except TokenChanged:
        return 1
    except CondorletError as error:
        log.error("The shadow ends: %s", error)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
