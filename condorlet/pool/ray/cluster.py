"""Joins a Ray cluster that is not ours, as a driver on one of its nodes. These calls block."""

import logging
import socket
from typing import Any

import grpc
import ray
from ray._private import ray_constants, services, state
from ray.exceptions import AuthenticationError

from condorlet.errors import CondorletError
from condorlet.pool.membership.own_addresses import is_loopback, own_hosts
from condorlet.pool.ray.cluster_nodes import ClusterNode
from condorlet.runtime.rpc import wire
from condorlet.runtime.security.addresses import address_of, split_address

_TIMEOUT = 10.0
_ANSWER_TIMEOUT = 30.0
_ASK_ITS_ID = "/ray.rpc.NodeInfoGcsService/GetClusterId"
_TOKEN_PLACES = "RAY_AUTH_TOKEN, a file named by RAY_AUTH_TOKEN_PATH, or ~/.ray/auth_token"


def connect(given: str) -> str:
    """Join the cluster, and return the id of the Ray node that this process is on."""
    address = _located(given)
    _require_tokens(address)
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except AuthenticationError:
        raise CondorletError(
            f"The Ray cluster at {address} needs its token, and this command has none that it accepts.\n"
            f"  Put the cluster's token in {_TOKEN_PLACES}."
        ) from None
    except Exception as error:
        mismatch = "Version mismatch" in str(error)
        way_out = (
            "Run condorlet with the cluster's versions of Ray and Python."
            if mismatch
            else f"Run this on one of its nodes, as Ray's user, with its token in {_TOKEN_PLACES}."
        )
        raise CondorletError(
            f"Cannot join the Ray cluster at {address}: {str(error).strip()}\n  {way_out}"
        ) from None
    return str(ray.get_runtime_context().get_node_id())


def nodes() -> list[ClusterNode]:
    """The cluster's nodes, dead ones included."""
    return [ClusterNode.described(entry) for entry in ray.nodes()]  # type: ignore[no-untyped-call]


def system_config() -> dict[str, Any]:
    """What `ray start --system-config` was given."""
    found: dict[str, Any] = state.state.get_system_config()  # type: ignore[no-untyped-call]
    return found


def _located(given: str) -> str:
    """The head's address, off loopback if possible: else Ray finds its own by connecting to a public one."""
    try:
        found = services.get_ray_address_from_environment("auto", None) if given == "auto" else given
    except ConnectionError:
        found = None
    if not found or "://" in found:
        raise CondorletError(
            "No Ray cluster is found on this machine.\n"
            "  Run this on one of its nodes, and give --ray-address the HOST:PORT of its head."
        )
    host, port = split_address(found)
    cause = ""
    for candidate in [*own_hosts(), host] if is_loopback(host) else [host]:
        try:
            socket.create_connection((candidate, port or 0), _TIMEOUT).close()
        except OSError as error:
            cause = error.strerror or str(error)
            continue
        if is_loopback(candidate):
            # Despite its name this is Ray's switch for a cluster that stays on loopback.
            ray_constants.ENABLE_RAY_CLUSTER = False
        return address_of(candidate, port or 0)
    raise CondorletError(
        f"Cannot reach a Ray cluster at {found}: {cause}.\n  Give the address that `ray start` printed."
    )


def _require_tokens(address: str) -> None:
    """Refuse a cluster that needs no token. Such a one ignores any token, so the test is to show none."""
    # Despite its name, this is how long gRPC lets a connection take.
    options = dict(wire.CHANNEL_OPTIONS) | {"grpc.min_reconnect_backoff_ms": int(_ANSWER_TIMEOUT * 1000)}
    with grpc.insecure_channel(f"dns:///{address}", list(options.items())) as channel:
        ask: Any = channel.unary_unary(_ASK_ITS_ID)
        try:
            ask(b"", timeout=_ANSWER_TIMEOUT)
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.UNAUTHENTICATED:
                return
            raise CondorletError(
                f"What answers at {address} is not the head of a Ray cluster: {error.details()}\n"
                "  Give the address that `ray start --head` printed; its port is usually 6379."
            ) from None
    raise CondorletError(
        f"The Ray cluster at {address} lets anyone run code on it, and so read this pool's secrets.\n"
        "  Turn on token authentication: start every node with RAY_AUTH_MODE=token and one RAY_AUTH_TOKEN."
    )
