"""A pool keeps to loopback, and answers only those who know its secret."""

import importlib
import ipaddress
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from condorlet.proto.services import MODULES
from condorlet.runtime.rpc import wire
from condorlet.runtime.rpc.security import Credentials
from support.pools import CONDORLET

EXAMPLE = Path(__file__).parents[2] / "examples/memory-retry"

# Brings loopback up, which takes no tool but Python, and runs the rest of the command line.
WITH_LOOPBACK = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # SIOCSIFFLAGS: up, running
socket.sethostname("not-in-etc-hosts")  # so that looking it up would take DNS
os.execvp(sys.argv[1], sys.argv[1:])
"""
REACHES_OUT = "import socket; socket.socket(type=socket.SOCK_DGRAM).connect_ex(('192.0.2.1', 53))"


def our_services():
    files = (importlib.import_module(module).DESCRIPTOR for module in sorted(set(MODULES.values())))
    return [service for file in files for service in file.services_by_name.values()]


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def channel_to(address):
    return wire.channel(grpc, address, Credentials(""))


def test_every_rpc_is_refused_without_the_secret(pool):
    addresses, secret, *_ = pool.folder.endpoints()
    standard = [module.DESCRIPTOR.services_by_name.values()[0] for module in (health_pb2, reflection_pb2)]
    paths = [f"/{s.full_name}/{method.name}" for s in our_services() + standard for method in s.methods]
    assert "/condorlet.v1.Schedd/Submit" in paths
    for address in addresses.values():
        with channel_to(address) as channel:
            for path in paths:
                for shown in (None, "", wire.BEARER, wire.BEARER + secret[:-1], f"{wire.BEARER}{secret}x"):
                    metadata = [] if shown is None else [(wire.AUTHORIZATION, shown)]
                    call = channel.stream_stream(path)(iter([b""]), metadata=metadata)
                    with pytest.raises(grpc.RpcError):
                        list(call)
                    assert call.code() == grpc.StatusCode.UNAUTHENTICATED, path


def test_health_and_reflection_answer_with_the_secret_and_show_every_service(pool):
    addresses, secret, *_ = pool.folder.endpoints()
    metadata = wire.metadata(secret)
    served = set()
    for address in addresses.values():
        with channel_to(address) as channel:
            reflection = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
            (reply,) = reflection(
                iter([reflection_pb2.ServerReflectionRequest(list_services="")]), metadata=metadata
            )
            names = {s.name for s in reply.list_services_response.service if s.name.startswith("condorlet.")}
            assert "condorlet.v1.Daemon" in names
            for name in names:
                request = reflection_pb2.ServerReflectionRequest(file_containing_symbol=name)
                (reply,) = reflection(iter([request]), metadata=metadata)
                assert reply.file_descriptor_response.file_descriptor_proto
                check = health_pb2_grpc.HealthStub(channel).Check
                health = check(health_pb2.HealthCheckRequest(service=name), metadata=metadata)
                assert health.status == health_pb2.HealthCheckResponse.SERVING
            served |= names
    only_when_shared = {f"condorlet.v1.{name}" for name in ("Access", "Knobs", "Membership", "Metrics")}
    assert served == {service.full_name for service in our_services()} - only_when_shared


def pool_sockets(pool):
    supervisor = pool.supervisor()
    processes = {process.pid: process for process in [supervisor, *supervisor.children(recursive=True)]}
    return [(processes[s.pid], s) for s in psutil.net_connections("inet") if s.pid in processes]


def test_every_socket_of_a_pool_and_its_ray_is_on_loopback(pool):
    sockets = [found for _, found in pool_sockets(pool)]
    listening = {found.laddr.port for found in sockets if found.status == psutil.CONN_LISTEN}
    assert listening > {int(address.split(":")[1]) for address in pool.folder.endpoints().addresses.values()}
    assert [s for s in sockets if not all(is_loopback(end.ip) for end in (s.laddr, s.raddr) if end)] == []


def test_ray_refuses_a_caller_without_its_token(pool):
    (port,) = (
        found.laddr.port
        for process, found in pool_sockets(pool)
        if found.status == psutil.CONN_LISTEN and process.name() == "gcs_server"
    )
    with channel_to(f"127.0.0.1:{port}") as channel, pytest.raises(grpc.RpcError) as refusal:
        channel.unary_unary("/ray.rpc.NodeInfoGcsService/GetClusterId")(b"")
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


@pytest.fixture
def traced(machine):
    """Runs a command with no network but loopback; gives each (call, address, port) that it tried."""
    if not (shutil.which("strace") and shutil.which("unshare")):
        pytest.skip("needs strace and unshare")
    trace = machine.work / "trace"
    prefix = ["unshare", "-nu" if os.geteuid() == 0 else "-rnu", sys.executable, "-c", WITH_LOOPBACK]
    prefix += ["strace", "-f", "-qq", "--seccomp-bpf", "-s0", "-o", trace]
    prefix += ["-e", "trace=bind,connect,sendto,sendmsg,sendmmsg"]
    if (probe := subprocess.run([*prefix, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"cannot trace in a network namespace here: {probe.stderr.strip()}")

    def run(*command):
        subprocess.run([*prefix, *command], cwd=machine.work, env=machine.env, check=True)
        lines = [line for line in trace.read_text().splitlines() if "sa_family=AF_INET" in line]
        pattern = r'(\w+)\(.*?port=htons\((\d+)\).*?"([\d.:a-f]+)"'
        return {(call, ip, int(port)) for call, port, ip in (re.search(pattern, x).groups() for x in lines)}

    return run


def test_the_trace_would_show_a_call_to_the_outside(traced):
    assert traced(sys.executable, "-c", REACHES_OUT) == {("connect", "192.0.2.1", 53)}


def test_a_whole_run_binds_and_contacts_nothing_but_loopback(traced):
    calls = traced(*CONDORLET, "run", EXAMPLE / "retry.sub", "--config", EXAMPLE / "pool.conf")
    assert {"bind", "connect"} <= {call for call, _, _ in calls}
    # A resolver may itself be on loopback.
    assert [(call, ip, port) for call, ip, port in calls if not is_loopback(ip) or port == 53] == []


def test_a_pool_folder_that_others_can_write_to_is_not_trusted(tmp_path):
    from condorlet.client.folder import PoolFolder
    from condorlet.errors import CondorletError

    (tmp_path / "pool.json").write_text("{}")
    tmp_path.chmod(0o777)
    for environ, chosen in [({}, tmp_path), ({"CONDOR_CONFIG": str(tmp_path / "condor_config")}, None)]:
        with pytest.raises(CondorletError, match="Other users can write"):
            PoolFolder.locate(environ, chosen)
