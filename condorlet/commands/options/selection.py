"""Which jobs, and which pool, a command line names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from condorlet.client.environment import pool_client, with_a_queue
from condorlet.client.folder import LOGIN_FILE
from condorlet.commands.options.constraints import sendable
from condorlet.commands.options.flags import Arguments, Flag, Usage
from condorlet.errors import CondorletError
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.schedd_pb2 import Selection
from condorlet.runtime.rpc.callers import Level

if TYPE_CHECKING:
    from condorlet.client.client import Client

POOL_FLAG = Flag("p|ool", "<host[:port]>", "The pool whose head is there")
NAME_FLAG = Flag("n|ame", "<schedd>", "Accepted if it names the pool's schedd")


def job_id(word: str) -> tuple[int, int | None] | None:
    """The cluster and proc of "12.3", or of "12" with no proc. None for any other word."""
    if match := re.fullmatch(r"([0-9]{1,18})(?:\.([0-9]{1,18})?)?", word):
        return int(match[1]), int(match[2]) if match[2] else None
    return None


def one_job(usage: Usage, words: list[str]) -> JobId:
    """A cluster by itself stands for its first job."""
    if len(words) != 1 or not (found := job_id(words[0])):
        raise usage.error("name one job, such as 12.0")
    return JobId(cluster=found[0], proc=found[1] or 0)


def selection(words: Iterable[str]) -> Selection:
    """Each word is a job id, a cluster or an owner."""
    chosen = Selection()
    for word in words:
        match job_id(word):
            case None:
                chosen.owners.append(sendable(word))
            case int(cluster), None:
                chosen.clusters.append(cluster)
            case int(cluster), int(proc):
                chosen.jobs.add(cluster=cluster, proc=proc)
    return chosen


def named_pool(arguments: Arguments) -> Client:
    """The pool that -pool names, or else the environment. NAME_FLAG may name its schedd, and no other."""
    client = pool_client(arguments.value("pool"))
    for name in arguments.values("name") if NAME_FLAG in arguments.usage.flags else ():
        check_name(client, "schedd", "Scheduler", name)
    return client


def chosen_pool(arguments: Arguments) -> Client:
    """For condorlet's own commands, which take --dir as well as --pool."""
    if "dir" not in arguments:
        return named_pool(arguments)
    if "pool" in arguments:
        raise arguments.usage.error("--dir and --pool do not go together")
    from condorlet.client.client import Client
    from condorlet.commands.options.pool_flags import chosen_folder

    if (folder := chosen_folder(arguments)).manifest.exists() or not (folder.path / LOGIN_FILE).exists():
        return Client(with_a_queue(folder))
    from condorlet.client.heads import client_of_login

    return client_of_login(folder.path)


def check_name(client: Client, daemon: str, my_type: str, name: str) -> None:
    if not goes_by(client, daemon, my_type, name):
        raise CondorletError(
            f'"{name}" is not the {daemon} of {client.place}.\n'
            "  To reach another pool, give -pool HOST, or set CONDOR_CONFIG to its condor_config."
        )


def goes_by(client: Client, daemon: str, my_type: str, name: str) -> bool:
    """Whether `name` is a name or the address of that daemon."""
    host, _, port = client.addresses[daemon].rpartition(":")
    name = name.strip("<>").lower().removesuffix(f":{port}")
    if visit := client.visit:
        aliases = (visit.head.host, str(visit.head))
    else:
        aliases = ("localhost", os.uname().nodename.lower())
    return name in (daemon, host, *aliases) or client.goes_by(my_type, name)


def only_own(client: Client) -> str | None:
    """The owner whose jobs are shown by default. As in HTCondor, an administrator sees everyone's."""
    caller = client.whoami()
    return caller.name if caller.has(Level.WRITE) and not caller.has(Level.ADMINISTRATOR) else None
