"""A worker's calls to its head, and what each way of failing means to the person who runs the worker."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Iterator

from condorlet import __version__
from condorlet.errors import CondorletError
from condorlet.proto import services
from condorlet.proto.access_pb2 import Enrollment, EnrollRequest
from condorlet.proto.internal.membership_pb2 import CheckInReply, CheckInRequest
from condorlet.runtime.rpc.errors import RpcError, Unavailable
from condorlet.runtime.rpc.peers import GrpcNetwork
from condorlet.runtime.rpc.security import HEAD_NAME
from condorlet.runtime.security.addresses import split_address
from condorlet.runtime.security.tokens import Token

_CONNECT_TIMEOUT = 5.0
_CALL_TIMEOUT = 20.0
_CALLS_BACK = 3
"""How often a start asks for a call back. The head tries for a few seconds, which a busy machine may miss."""


class HeadUnreachable(CondorletError):
    """The head does not answer. It may do so later."""


class NotTheHead(CondorletError):
    """Something answers at the head's address, and is not this pool's head."""


class OtherVersion(CondorletError):
    """The head runs another release."""


def handshake(head: str, authority: bytes) -> str:
    """Shake hands with the head, and return this machine's address on the way to it.

    gRPC has one word for all that can go wrong before a call, and this tells them apart.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authority.decode())
    context.set_alpn_protocols(["h2"])
    host, port = split_address(head)
    try:
        with (
            socket.create_connection((host, port or 0), _CONNECT_TIMEOUT) as plain,
            context.wrap_socket(plain, server_hostname=HEAD_NAME) as secure,
        ):
            if secure.selected_alpn_protocol() != "h2":
                raise _wrong_port(head, "it is the status page")
            return str(secure.getsockname()[0])
    except ssl.SSLCertVerificationError as error:
        if "not yet valid" in error.verify_message or "expired" in error.verify_message:
            raise NotTheHead(
                f"The certificate of the head at {head} is refused: {error.verify_message}.\n"
                "  Set the clocks of both machines."
            ) from None
        raise NotTheHead(
            f"What answers at {head} is not the head of the pool that this key or folder belongs to.\n"
            "  Check the address. To join the pool that is there, use its secrets/join.key and a new --dir."
        ) from None
    except (ssl.SSLEOFError, ssl.SSLSyscallError):
        # As a tunnel or a published port does while nothing is behind it.
        raise _unreachable(head, "the connection was closed") from None
    except ssl.SSLError:
        raise NotTheHead(
            f"What answers at {head} is no condorlet head: it does not speak TLS.\n"
            "  Use the address that `condorlet up --head` printed."
        ) from None
    except socket.gaierror as error:
        raise HeadUnreachable(
            f'Cannot reach the head at {head}: cannot look up "{host}" ({error.strerror}).\n'
            "  Check the name's spelling, and this machine's network."
        ) from None
    except OSError as error:
        raise _unreachable(head, error.strerror or str(error)) from None


class HeadClient:
    """A worker's calls to its head. They raise HeadUnreachable, Denied or another CondorletError."""

    def __init__(self, head: str, token: Token) -> None:
        self._head = head
        self._network = GrpcNetwork(lambda _: token.to_head())

    async def check_in(self, address: str = "", *, starting: bool = False) -> CheckInReply:
        """Tell the head where this worker's startd is. Raises OtherVersion if their releases differ."""
        request = CheckInRequest(version=__version__, address=address, starting=starting)
        for _ in range(_CALLS_BACK if starting else 1):
            if not (reply := await self._check_in(request)).unreachable:
                break
        return reply

    async def _check_in(self, request: CheckInRequest) -> CheckInReply:
        membership = self._network.connect(services.Membership, self._head)
        try:
            with self._answered():
                reply = await asyncio.wait_for(membership.check_in(request), _CALL_TIMEOUT)
        except RpcError as error:
            if type(error) is not RpcError:
                raise
            raise _wrong_port(self._head, str(error)) from None
        if reply.version != __version__:
            raise OtherVersion(
                f"The head at {self._head} runs condorlet {reply.version}, and this worker {__version__}.\n"
                f"  They must be the same: install {reply.version} here, as on the head, and join again."
            )
        return reply

    async def enrol(self, request: EnrollRequest) -> Enrollment:
        with self._answered():
            return await self._network.connect(services.Access, self._head).enroll(request)

    async def aclose(self) -> None:
        await self._network.close()

    @contextlib.contextmanager
    def _answered(self) -> Iterator[None]:
        try:
            yield
        except (Unavailable, TimeoutError):
            raise _unreachable(self._head, "it gives no answer") from None


def _wrong_port(head: str, sign: str) -> NotTheHead:
    return NotTheHead(
        f"{head} does not take in workers ({sign}).\n"
        "  Use the head's first port, which `condorlet up --head` printed."
    )


def _unreachable(head: str, cause: str) -> HeadUnreachable:
    return HeadUnreachable(
        f"Cannot reach the head at {head}: {cause}.\n"
        "  See that it is up, and that no firewall is in the way of its ports."
    )
