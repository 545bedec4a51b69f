"""File transfer between the schedd's and a node's own code, as two processes over gRPC on loopback.

It works in $TMPDIR, which needs 6 GB free at full scale.
"""

import asyncio
import filecmp
import multiprocessing
import os
import resource
import socket
import statistics
import tempfile
import time
from pathlib import Path

from condorlet.classad import ClassAd
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Exit
from condorlet.runtime.rpc.peers import GrpcNetwork
from condorlet.runtime.rpc.security import Private
from condorlet.runtime.rpc.server import serve
from condorlet.schedd.files import FileService
from condorlet.startd.files import Sandbox
from gauges import Figures, expect, scaled

SMALL, LARGE, MANY = 1, 2, 3
WAYS = ("in", "out")


def job(root, kind):
    files = {
        SMALL: {"Out": "out", "TransferOutput": ""},
        LARGE: {"TransferInput": "big", "TransferOutput": "big", "TransferOutputRemaps": "big = big.back"},
        MANY: {"TransferInput": "many", "TransferOutput": "many", "TransferOutputRemaps": "many = many.back"},
    }
    return ClassAd({"ClusterId": kind, "Iwd": str(root), "Cmd": "job.sh"} | files[kind])


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


async def watch(name, done):
    """How late the event loop ever was, and how memory grew."""
    before, worst = peak_mib(), 0.0
    while not done.is_set():
        began = time.monotonic()
        await asyncio.sleep(0.005)
        worst = max(worst, time.monotonic() - began - 0.005)
    return {
        f"{name}: growth of peak memory, MB": peak_mib() - before,
        f"{name}: worst stall, ms": 1000 * worst,
    }


def schedd(root, address, listening, done, results):
    async def main():
        service = FileService(root / "spool", lambda kind: job(root, kind))
        server = await serve(address, Private("secret"), {services.Files: service})
        listening.set()
        results.put(await watch("Schedd", done))
        await server.stop(None)

    asyncio.run(main())


async def run_job(files, root, kind):
    """Seconds for the way in, and for the way out."""
    sandbox = Sandbox(files, kind, job(root, kind), Path(await asyncio.to_thread(tempfile.mkdtemp, dir=root)))
    began = time.monotonic()
    await sandbox.fetch_input()
    fetched = time.monotonic()
    if sandbox.stdout:
        await asyncio.to_thread(sandbox.stdout.write_text, "done\n")
    await sandbox.store_output(Exit(code=0))
    return fetched - began, time.monotonic() - fetched


async def node(root, address, done, mebibytes, many):
    network = GrpcNetwork(Private("secret").credentials_for)
    files = network.connect(services.Files, address)
    await run_job(files, root, SMALL)
    watching = asyncio.create_task(watch("Node", done))
    alone = [sum(await run_job(files, root, SMALL)) for _ in range(max(many // 25, 3))]
    figures = {"A small job's files, median, ms": 1000 * statistics.median(alone)}
    for way, seconds in zip(WAYS, await run_job(files, root, MANY), strict=True):
        figures[f"{many:,} files of 1 kB {way}, s"] = seconds
    large, beside = asyncio.create_task(run_job(files, root, LARGE)), []
    while not large.done():
        beside.append(sum(await run_job(files, root, SMALL)))
        await asyncio.sleep(0.1)
    for way, seconds in zip(WAYS, await large, strict=True):
        figures[f"A file of {mebibytes:,} MiB {way}, MB/s"] = mebibytes * 1.048576 / seconds
    figures["A small job's files meanwhile, median, ms"] = 1000 * statistics.median(beside)
    figures["A small job's files meanwhile, worst, ms"] = 1000 * max(beside)
    done.set()
    await network.close()
    return figures | await watching


def write_inputs(root, mebibytes, many):
    (root / "job.sh").write_text("#!/bin/sh\n")
    (root / "many").mkdir()
    for number in range(many):
        (root / "many" / str(number)).write_bytes(bytes(1000))
    with (root / "big").open("wb") as file:
        file.writelines([os.urandom(1 << 20)] * mebibytes)
        os.fsync(file.fileno())


def transfer(scale: float) -> Figures:
    sizes = scaled(2048, scale), scaled(5000, scale)
    with tempfile.TemporaryDirectory() as folder, socket.socket() as holder:
        write_inputs(root := Path(folder), *sizes)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        processes = multiprocessing.get_context("spawn")
        listening, done, results = processes.Event(), processes.Event(), processes.Queue()
        other = processes.Process(target=schedd, args=(root, address, listening, done, results), daemon=True)
        other.start()
        expect("the schedd's side listens", listening.wait(60), True)
        yield from asyncio.run(node(root, address, done, *sizes)).items()
        yield from results.get(timeout=60).items()
        other.join()
        expect("the file is unchanged", filecmp.cmp(root / "big", root / "big.back", shallow=False), True)
