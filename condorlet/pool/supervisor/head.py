"""The head of a shared pool: the central daemons on fixed ports under TLS, and any nodes of its own."""

import contextlib

from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.daemons.serving import DaemonSpec
from condorlet.pool.membership.enrolment import enrol_own, key_in, revoke_node
from condorlet.pool.membership.own_addresses import nearest_host
from condorlet.pool.ray.actor import ActorSource
from condorlet.pool.supervisor.master import ManagedDaemon
from condorlet.pool.supervisor.shared import SharedPool
from condorlet.pool.web.serving import status_page
from condorlet.runtime.roles import CENTRAL_DAEMONS
from condorlet.runtime.rpc.control_channel import StartRequest
from condorlet.runtime.rpc.security import Credentials
from condorlet.runtime.security import certificates
from condorlet.runtime.security.addresses import HEAD_PARTS, HeadAddress
from condorlet.runtime.security.authority import Authority
from condorlet.runtime.security.members import HeadSecurity


class HeadPool(SharedPool):
    def __init__(self, request: StartRequest, actors: ActorSource) -> None:
        super().__init__(request, actors)
        host, port = self._manifest.address, self._manifest.port
        self._advertised = HeadAddress(host, port).daemons()
        self._central = HeadAddress(nearest_host(host), port).daemons()
        own = frozenset((*self._advertised.values(), *self._central.values()))
        self._security = HeadSecurity(self.folder.secrets, self._secret, own)

    async def _start(self) -> None:
        ports = self._hold_ports()
        Authority.create(self.folder.secrets, self._advertised["collector"])
        for name in CENTRAL_DAEMONS:
            self._master.add(ManagedDaemon(name, self._actors, ports.pop(name), self._central_spec))
        for name in self._manifest.node_names:
            self._add_own_node(name)
        await self._start_daemons()
        await self._forget_former_nodes()
        page = ports[HEAD_PARTS[-1]]
        await self._until_stop.enter_async_context(
            status_page((page.interface, page.number), self._security, self._central, self.log)
        )

    def _credentials_for(self, address: str) -> Credentials:
        return self._security.credentials_for(address)

    def _authority(self) -> bytes:
        return self._security.authority.certificate

    def _hold_ports(self) -> dict[str, HeldPort]:
        """Hold all of the head's ports, or none."""
        host, first = self._manifest.address, self._manifest.port
        ports = {}
        with contextlib.ExitStack() as stack:
            for offset, part in enumerate(HEAD_PARTS):
                purpose = f"the {part}, on one of the head's ports {first} to {first + len(HEAD_PARTS) - 1}"
                ports[part] = stack.enter_context(contextlib.closing(HeldPort(host, first + offset, purpose)))
            stack.pop_all()
        self._until_stop.callback(ports[HEAD_PARTS[-1]].close)
        return ports

    async def _central_spec(self, daemon: ManagedDaemon) -> DaemonSpec:
        return await self._spec(self._security, daemon)

    def _add_own_node(self, name: str) -> None:
        """Add a node of the head's own. Only the head calls it, so it stays on loopback."""
        enrolled = enrol_own(self._security.authority, name, key_in(self.folder.secrets / name))
        self._add_node(enrolled, HeldPort())

    async def _forget_former_nodes(self) -> None:
        """Revoke the head's own nodes that it no longer has, so that workers may take their names."""
        former = [name for name in self._former_nodes() if not self._belongs_to_a_worker(name)]
        await self._report_gone(former)
        for name in former:
            revoke_node(self._security.authority, name)

    def _belongs_to_a_worker(self, name: str) -> bool:
        marks = {
            each.key for each in self._security.authority.issued() if each.name == name and not each.revoked
        }
        own = certificates.private_key(key_in(self.folder.secrets / name)).public_key()
        return bool(marks - {certificates.fingerprint(own)})
