"""Time file transfer between two processes over gRPC on loopback.

python tests/transfer/measure.py [MiB]      works in $TMPDIR, which needs three times that much room
"""

import asyncio
import filecmp
import multiprocessing
import os
import resource
import socket
import sys
import tempfile
import time
from pathlib import Path

from condorlet.classad import ClassAd
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Exit
from condorlet.rpc.peers import GrpcNetwork
from condorlet.rpc.server import serve
from condorlet.schedd.files import FileService
from condorlet.startd.files import Sandbox

SMALL, LARGE, MANY = 1, 2, 3
FILES = 5000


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
    """Report how late the event loop ever was, and how memory grew."""
    before, worst = peak_mib(), 0.0
    while not done.is_set():
        began = time.monotonic()
        await asyncio.sleep(0.005)
        worst = max(worst, time.monotonic() - began - 0.005)
    print(f"{name}: peak memory {peak_mib()} MiB ({before} at start), worst loop stall {worst * 1000:.0f} ms")


def schedd(root, address, done):
    async def main():
        service = FileService(root / "spool", lambda kind: job(root, kind))
        server = await serve(address, "secret", {services.Files: service})
        await watch("schedd", done)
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


async def node(root, address, done, size):
    network = GrpcNetwork("secret")
    files = network.connect(services.Files, address)
    await run_job(files, root, SMALL)
    watching = asyncio.create_task(watch("node", done))
    alone = sorted([sum(await run_job(files, root, SMALL)) for _ in range(200)])
    print(f"small job: median {alone[100] * 1000:.1f} ms")
    print("{} files of 1 kB: {:.2f} s in, {:.2f} s out".format(FILES, *await run_job(files, root, MANY)))
    large, beside = asyncio.create_task(run_job(files, root, LARGE)), []
    while not large.done():
        beside.append(sum(await run_job(files, root, SMALL)))
        await asyncio.sleep(0.1)
    print("{} MiB: {:.0f} MB/s in, {:.0f} MB/s out".format(size, *(size * 1.048576 / s for s in await large)))
    beside.sort()
    median, worst = beside[len(beside) // 2] * 1000, beside[-1] * 1000
    print(f"small jobs meanwhile: median {median:.0f} ms, worst {worst:.0f} ms")
    done.set()
    await watching
    await network.close()


def main():
    size = int(sys.argv[1]) if sys.argv[1:] else 2048
    with tempfile.TemporaryDirectory() as folder, socket.socket() as holder:
        root = Path(folder)
        (root / "job.sh").write_text("#!/bin/sh\n")
        (root / "many").mkdir()
        for number in range(FILES):
            (root / "many" / str(number)).write_bytes(bytes(1000))
        with (root / "big").open("wb") as file:
            file.writelines([os.urandom(1 << 20)] * size)
            os.fsync(file.fileno())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        processes = multiprocessing.get_context("spawn")
        done = processes.Event()
        other = processes.Process(target=schedd, args=(root, address, done), daemon=True)
        other.start()
        asyncio.run(node(root, address, done, size))
        other.join()
        if not filecmp.cmp(root / "big", root / "big.back", shallow=False):
            sys.exit("the file came back changed")


if __name__ == "__main__":
    main()
