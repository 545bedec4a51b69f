"""Which jobs, and which pool, a command line names."""

from condorlet.client.client import Client
from condorlet.client.connect import pool_client
from condorlet.client.environment import require_schedd
from condorlet.client.folder import LOGIN_FILE
from condorlet.client.requests import job_id
from condorlet.commands.options.flags import Arguments, Flag, Usage
from condorlet.errors import CondorletError
from condorlet.proto.common_pb2 import JobId
from condorlet.runtime.rpc.callers import Level

POOL_FLAG = Flag("p|ool", "<host[:port]>", "The pool whose head is there")
NAME_FLAG = Flag("n|ame", "<schedd>", "Accepted if it names the pool's schedd")


def one_job(usage: Usage, words: list[str]) -> JobId:
    """The one job that the words name. A cluster by itself stands for its first job."""
    if len(words) != 1 or not (found := job_id(words[0])):
        raise usage.error("name one job, such as 12.0")
    return JobId(cluster=found[0], proc=found[1] or 0)


def named_pool(arguments: Arguments) -> Client:
    """The pool that -pool names, or else the environment. NAME_FLAG may name its schedd, and no other."""
    client = pool_client(arguments.value("pool"))
    for name in arguments.values("name") if NAME_FLAG in arguments.usage.flags else ():
        check_name(client, "schedd", name)
    return client


def chosen_pool(arguments: Arguments) -> Client:
    """The pool for one of condorlet's own commands, which take --dir as well as --pool."""
    if "dir" not in arguments:
        return named_pool(arguments)
    if "pool" in arguments:
        raise arguments.usage.error("--dir and --pool do not go together")
    from condorlet.commands.options.pool_flags import chosen_folder

    if (folder := chosen_folder(arguments)).manifest.exists() or not (folder.path / LOGIN_FILE).exists():
        return Client(require_schedd(folder))
    from condorlet.client.routes import client_of_login

    return client_of_login(folder.path)


def check_name(client: Client, daemon: str, name: str) -> None:
    if not client.is_name_of(daemon, name):
        raise CondorletError(
            f'"{name}" is not the {daemon} of {client.place}.\n'
            "  To reach another pool, give -pool HOST, or set CONDOR_CONFIG to its condor_config."
        )


def only_own(client: Client) -> str | None:
    """The owner whose jobs are shown by default. As in HTCondor, an administrator sees everyone's."""
    caller = client.whoami()
    return caller.name if caller.has(Level.WRITE) and not caller.has(Level.ADMINISTRATOR) else None
