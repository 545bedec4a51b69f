"""What the commands that make, list and revoke a pool's tokens share."""

from condorlet.client.client import Client
from condorlet.errors import CondorletError
from condorlet.proto import services
from condorlet.proto.access_pb2 import TokenRecord
from condorlet.proto.common_pb2 import Empty


def access_of(client: Client) -> services.BlockingAccess:
    if not client.is_shared:
        raise CondorletError(
            "This pool is yours alone, and has no tokens.\n"
            "  `condorlet up --head` starts one that others can use."
        )
    return client.connect(services.BlockingAccess, "collector")


def issued(client: Client) -> list[TokenRecord]:
    """The tokens that the pool has given out, the oldest first."""
    access = access_of(client)
    return list(client.stream(lambda: access.list_tokens(Empty())))
