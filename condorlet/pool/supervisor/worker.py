"""A worker: one startd, and a watch on the head that it has joined."""

import asyncio
import contextlib
import dataclasses

from condorlet.client.folder.manifest import write_manifest
from condorlet.errors import CondorletError
from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.daemons.serving import DaemonSpec
from condorlet.pool.membership import enrolment
from condorlet.pool.membership.head_client import (
    HeadClient,
    HeadUnreachable,
    NotTheHead,
    OtherVersion,
    handshake,
)
from condorlet.pool.membership.joining import DuplicateWorker, revoked
from condorlet.pool.membership.own_addresses import is_loopback, own_hosts
from condorlet.pool.ray.actor import ActorSource
from condorlet.pool.supervisor import abandoned
from condorlet.pool.supervisor.master import ManagedDaemon, cancel_all
from condorlet.pool.supervisor.shared import SharedPool
from condorlet.proto import services
from condorlet.proto.claims_pb2 import SyncRequest
from condorlet.proto.common_pb2 import Retirement
from condorlet.proto.startd_pb2 import RetireRequest
from condorlet.runtime.daemon.advertiser import withdrawal
from condorlet.runtime.rpc.control_channel import StartRequest
from condorlet.runtime.rpc.errors import Denied, RpcError
from condorlet.runtime.rpc.peers import GrpcNetwork
from condorlet.runtime.rpc.security import NODE_NAME, Credentials, Security
from condorlet.runtime.security.addresses import HeadAddress, split_address

_CHECK_EVERY = 5.0
_CHECK_WHILE_AWAY = 1.0
_LAST_REPORT_TIMEOUT = 10.0


class _NoCallBack(CondorletError):
    """The head hears this worker, and cannot call it."""


class WorkerPool(SharedPool):
    starts_per_generation = enrolment.STARTS_PER_GENERATION

    def __init__(self, request: StartRequest, actors: ActorSource) -> None:
        super().__init__(request, actors)
        self._central = HeadAddress(*split_address(self._manifest.head)).daemons()
        self._name = self._manifest.name
        self._trouble = ""
        """Why the worker is out of touch with the head, if it is."""
        self._is_barred = False

    async def _start(self) -> None:
        if (enrolled := enrolment.read_enrolment(self.folder.secrets)) is None:
            raise CondorletError(f"{self.folder.path} has not joined a pool.")
        self._enrolled = enrolled
        await self._start_startd()
        try:
            async with self._head_client() as client:
                await self._check_in_or_move(client, starting=True)
        except (HeadUnreachable, NotTheHead) as error:
            self._set_trouble(str(error))
            self.warnings.append(f"{error}\n  The worker is up, and keeps trying.")
        except Denied as error:
            raise CondorletError(revoked(self.folder, self._name, error)) from None
        checking_in = asyncio.create_task(self._keep_checking_in())
        self._until_stop.push_async_callback(cancel_all, [checking_in])

    async def _retire(self, network: GrpcNetwork) -> Retirement:
        return await network.connect(services.Startd, self._nearest()[self._name]).retire(RetireRequest())

    async def _stop_nodes(self) -> None:
        if self._is_barred:
            # Its jobs may be running elsewhere already, so they get no time.
            await self._master.stop(self._nodes, timeout=0)
            await abandoned.clear(self.folder.state_of(self._name))
        else:
            await super()._stop_nodes()

    async def _after_losing_folder(self) -> None:
        """Report as a new startd that holds nothing, or the jobs would wait for their leases to end."""
        if (startd := self._master.daemons.get(self._name)) is None:
            return
        later = self._incarnation(startd) + 1
        no_jobs = SyncRequest(node=self._name, address=startd.address, incarnation=later, sequence=1)
        network = GrpcNetwork(lambda _: self._enrolled.token.to_head())
        with contextlib.suppress(RpcError, TimeoutError):
            async with network, asyncio.timeout(_LAST_REPORT_TIMEOUT):
                collector = network.connect(services.Collector, self._central["collector"])
                await collector.update(withdrawal(self._name, later))
                await network.connect(services.Schedd, self._central["schedd"]).sync(no_jobs)

    def _credentials_for(self, address: str) -> Credentials:
        return Credentials(self._secret, self._authority(), NODE_NAME)

    def _authority(self) -> bytes:
        return self._enrolled.token.authority

    async def _health(self, argument: str) -> str:
        await super()._health(argument)
        return self._trouble

    async def _spec(self, security: Security, daemon: ManagedDaemon, extra_config: str = "") -> DaemonSpec:
        head_is_here = is_loopback(host := split_address(self._manifest.head)[0]) or host in own_hosts()
        return dataclasses.replace(
            await super()._spec(security, daemon, extra_config), sleeps_alone=not head_is_here
        )

    async def _start_startd(self, starts_so_far: int = 0) -> None:
        self._add_node(self._enrolled, HeldPort(self._manifest.address, self._manifest.port, self._name))
        self._master.daemons[self._name].starts = starts_so_far
        await self._master.start([self._name])

    def _head_client(self) -> contextlib.aclosing[HeadClient]:
        return contextlib.aclosing(HeadClient(self._manifest.head, self._enrolled.token))

    async def _check_in(self, client: HeadClient, *, starting: bool = False) -> None:
        startd = self._master.daemons[self._name]
        address = startd.address or ""
        try:
            reply = await client.check_in(address, starting=starting)
        except HeadUnreachable:
            await self._own_host()  # it knows the cause better
            raise
        # Read after the reply, since the startd may have been restarted meanwhile.
        incarnation = self._incarnation(startd)
        if reply.namesake and reply.incarnation >= incarnation:
            self._is_barred = True
            raise DuplicateWorker(self._name, reply.namesake)
        if reply.unreachable:
            raise _NoCallBack(
                f"The head cannot call {self._name} back at {address}: {reply.unreachable}.\n"
                "  Give an --address at which the head reaches this machine, and a --port that is open to it."
            )
        if reply.incarnation > incarnation:
            await self._restart_above(reply.incarnation)
            await self._check_in(client, starting=starting)

    async def _restart_above(self, incarnation: int) -> None:
        """Restart the startd above an incarnation that the head has seen, as after a restore from backup."""
        self.log.warning(
            "the head has heard from a later %s than this folder's, so it starts again", self._name
        )
        self._manifest = self._manifest._replace(generation=incarnation // self.starts_per_generation + 1)
        try:
            await self._master.replace(self._name)
            write_manifest(self.folder, self._manifest)
        except CondorletError as error:
            self.fail(f"{self._name} cannot start again: {error}")
            raise

    async def _own_host(self) -> str:
        return await asyncio.to_thread(handshake, self._manifest.head, self._authority())

    async def _keep_checking_in(self) -> None:
        """Check in with the head, to notice what the startd cannot: that this worker should not go on."""
        async with self._head_client() as client:
            while True:
                await asyncio.sleep(_CHECK_WHILE_AWAY if self._trouble else _CHECK_EVERY)
                try:
                    await self._check_in_or_move(client)
                except Denied as error:
                    self._is_barred = True
                    return self.fail(revoked(self.folder, self._name, error))
                except (OtherVersion, DuplicateWorker) as error:
                    return self.fail(str(error))
                except CondorletError as error:
                    self._set_trouble(str(error))
                else:
                    self._set_trouble("")

    async def _check_in_or_move(self, client: HeadClient, *, starting: bool = False) -> None:
        """Check in, and move to this machine's present address if the head cannot call the recorded one."""
        # Another worker may have that address by now, and answer the head's call back in this one's place.
        if (starting or self._trouble) and self._manifest.address not in own_hosts():
            await self._follow_address()
        try:
            await self._check_in(client, starting=starting)
        except _NoCallBack:
            if not await self._follow_address():
                raise
            await self._check_in(client, starting=starting)

    async def _follow_address(self) -> bool:
        """Move the startd if this machine's address has changed, and return whether it has."""
        if self._manifest.address_is_chosen or (host := await self._own_host()) == self._manifest.address:
            return False
        await self._move(host)
        return True

    async def _move(self, host: str) -> None:
        self.log.warning("this machine's address is now %s, so %s starts again there", host, self._name)
        self._manifest = self._manifest._replace(address=host)
        try:
            await self._master.stop([self._name], self._leaving_timeout([self._name]))
            await self._start_startd(self._master.daemons[self._name].starts)
            write_manifest(self.folder, self._manifest)
            self._publish()
        except CondorletError as error:
            self.fail(f"{self._name} cannot move to {host}: {error}")
            raise

    def _set_trouble(self, trouble: str) -> None:
        if trouble and trouble != self._trouble:
            self.log.warning("%s", trouble)
        elif self._trouble and not trouble:
            self.log.info("in touch with the head at %s again", self._manifest.head)
        self._trouble = trouble
