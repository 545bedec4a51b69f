"""Makes a `Client` for the pool that -pool or the environment selects.

Its imports are late, so that a command reports a missing pool without waiting for gRPC to load.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from condorlet.client.environment import means_own_pool, own_folder

if TYPE_CHECKING:
    from condorlet.client.client import Client


def pool_client(pool: str | None = None) -> Client:
    """A client for the pool at `pool`, HOST[:PORT], or else for the selected pool.

    Raises NoPool, which says what to do, if there is no pool to be reached.
    """
    if means_own_pool(pool) and (folder := own_folder()):
        from condorlet.client.client import Client

        return Client(folder)
    from condorlet.client.routes import client_at, route_to

    return client_at(route_to(pool))


def is_shared_pool(pool: str | None) -> bool:
    """Whether that pool is a shared one. For one's own pool the answer needs no gRPC."""
    if means_own_pool(pool) and (folder := own_folder()):
        return bool(folder.endpoints().authority)
    return pool_client(pool).is_shared
