"""condorlet join: make this machine a worker of a shared pool, or start the worker in a folder again."""

from collections.abc import Mapping
from functools import partial

from condorlet.client.folder import PoolFolder
from condorlet.client.folder.manifest import Manifest, read_manifest
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Arguments, Flag, Usage
from condorlet.commands.pools import starting
from condorlet.errors import CondorletError
from condorlet.pool.membership.joining import Joining, JoinOptions, check_folder
from condorlet.pool.membership.names import checked_name
from condorlet.runtime.security.addresses import address_of, split_address

USAGE = Usage(
    "condorlet join",
    "[<head>[:<port>]] [--key <file>] [options]",
    [
        Flag("k|ey", "<file>", "The head's secrets/join.key, or - for stdin. Only the first time needs it"),
        Flag("n|ame", "<name>", "The node's name; by default this machine's"),
        pool_flags.CONFIG,
        pool_flags.DIR,
        Flag(
            "a|ddress", "<host>", "Where the head can call this machine; by default its end of the way there"
        ),
        Flag("p|ort", "<port>", "The port that the head calls; by default, or with 0, any free one"),
        starting.FOREGROUND,
    ],
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    folder, options = pool_flags.chosen_folder(arguments), _options(arguments)
    if folder.manifest.exists():
        check_folder(folder, read_manifest(folder), options)
    elif options.key is None:
        raise USAGE.error(f"{folder.path} has not joined a pool yet, so it needs --key, the head's join.key")
    update_manifest = Joining(folder, options, starting.warn).update_manifest
    return starting.Start(arguments, update_manifest, partial(_announce, folder)).run(
        partial(_differences, options)
    )


def _options(arguments: Arguments) -> JoinOptions:
    if len(arguments.words) > 1:
        raise USAGE.error("it takes the address of one head")
    name = arguments.value("name")
    try:
        name = None if name is None else checked_name(name)
    except CondorletError as error:
        raise USAGE.error(str(error)) from None
    return JoinOptions(
        head=starting.parsed_address(arguments, arguments.words[0]) if arguments.words else None,
        key=arguments.value("key"),
        name=name,
        address=starting.chosen_host(arguments),
        port=starting.chosen_port(arguments, least=0),
        waits="foreground" in arguments,
    )


def _differences(options: JoinOptions, running: Manifest) -> Mapping[str, tuple[object, object]]:
    head = options.head and address_of(
        options.head[0], options.head[1] or split_address(running.head)[1] or 0
    )
    return {
        "the head": (head, running.head),
        "--address": (options.address, running.address),
        "--port": (options.port, running.port),
    }


def _announce(folder: PoolFolder, already: bool) -> None:
    manifest, state = read_manifest(folder), "is already running" if already else "is up"
    print(f"The worker in {folder.path} {state}, as {manifest.name} in the pool at {manifest.head}.")
    if confinement := folder.confinement_of(manifest.name):
        print(confinement)
    print(f"To leave: condorlet down --dir {starting.quoted(folder.path)}")
