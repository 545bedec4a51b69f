"""The step for what few jobs ask to have in their scratch folders: an X.509 proxy, and a manifest."""

import contextlib
import os
from collections.abc import Iterator

from condorlet.lang.submit.arguments import write_environment
from condorlet.lang.text import as_bytes
from condorlet.model.job_terms import runs_beside_schedd
from condorlet.model.transfer import disk
from condorlet.model.transfer.faults import FILE_ERRORS
from condorlet.model.transfer.plan import manifest_folder
from condorlet.proto.claims_pb2 import Exit
from condorlet.startd.launch.launcher import Launch, Rest
from condorlet.startd.starter import view

_ASKED_BY = frozenset({"x509userproxy", "manifestdesired", "manifestdir"})
_LONGEST_PROXY = 1 << 20


async def provide(launch: Launch, rest: Rest) -> Exit | None:
    """As in HTCondor, the job runs all the same if either cannot be written."""
    if not launch.job.may_have(_ASKED_BY) or runs_beside_schedd(launch.job):
        return await rest()
    if not launch.sandbox and launch.job.string("x509userproxy"):  # A sandbox gets it with its input.
        await launch.rights.in_thread(_copy_proxy, launch)
    if not (launch.sandbox and (name := manifest_folder(launch.job))):
        return None if launch.is_leaving else await rest()
    top, folder = str(launch.scratch), os.path.normpath(launch.scratch / name)
    if launch.rights.view and not view.is_below(folder, top):
        return None if launch.is_leaving else await rest()
    if not launch.has_started:
        await launch.rights.in_thread(_record, folder, "in", _listing(top))
    variables = iter([write_environment(launch.command.environment)])
    await launch.rights.in_thread(_record, folder, "environment", variables)
    if launch.is_leaving:
        return None
    ending = await rest()
    await launch.rights.in_thread(_record, folder, "out", _listing(top))
    return ending


def _copy_proxy(launch: Launch) -> None:
    source = os.path.join(launch.job.string("Iwd"), launch.job.string("x509userproxy"))
    with contextlib.suppress(*FILE_ERRORS), open(disk.open_plain(source, os.O_RDONLY), "rb") as original:
        launch.rights.vet(original.fileno())
        with open(disk.create(launch.command.environment["X509_USER_PROXY"]), "wb") as copy:
            copy.write(original.read(_LONGEST_PROXY))


def _record(folder: str, name: str, lines: Iterator[str]) -> None:
    with contextlib.suppress(*FILE_ERRORS):
        if os.path.realpath(folder) != folder:  # the job has left a link on the way
            return
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder, 0o700)
        with open(disk.create(f"{folder}/{name}"), "wb") as file:
            file.writelines(as_bytes(f"{line}\n") for line in lines)


def _listing(top: str) -> Iterator[str]:
    """Everything below a folder, as `./name` or `./folder/`. Links are not followed."""
    pending = ["./"]
    while pending:
        if (path := pending.pop()) != "./":
            yield path
        if path.endswith("/"):
            with contextlib.suppress(OSError), os.scandir(f"{top}/{path}") as entries:
                names = (each.name + "/" * each.is_dir(follow_symlinks=False) for each in entries)
                pending += sorted((path + name for name in names), reverse=True)
