"""condor_config_val: a knob's value, and where it comes from."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from condorlet.client.connect import is_shared_pool, pool_client
from condorlet.client.environment import pool_config
from condorlet.client.folder import PoolFolder
from condorlet.commands.options.flags import Arguments, Flag, Usage, debug_flag
from condorlet.commands.output import knob_text
from condorlet.errors import CondorletError, Place
from condorlet.lang.config import Config, load
from condorlet.lang.macros import Macro

if TYPE_CHECKING:
    from condorlet.client.client import Client

USAGE = Usage(
    "condor_config_val",
    "[options] <knob>... | -dump [<pattern>...] | use <category>[:<template>]",
    [
        Flag("v|erbose", "", "Also show where each value is set, and how it is written"),
        Flag("raw", "", "Do not expand macros"),
        Flag("ex|panded", "", "With -dump, expand macros"),
        Flag("ev|aluate", "", "With a daemon, evaluate the value in that daemon's ad"),
        Flag("d|ump", "", "Every knob, or those whose names match the regular expressions"),
        Flag("def|ault", "", "The built-in value"),
        Flag("sum|mary", "", "What the files change, file by file", options="detected"),
        Flag("wri|teconfig", "<file>", "Write what the files set, as one configuration file", options="*"),
        Flag("co|nfig", "", "The files that are read"),
        Flag("sub|system", "<name>", "As this kind of daemon sees it, such as STARTD"),
        Flag("lo|cal-name", "<name>", "As this daemon sees it, such as node2"),
        Flag("root|-config", "<file>", "Read this file instead of the one in CONDOR_CONFIG"),
        Flag("ma|ster", "", "As the pool itself sees it"),
        Flag("mac|ro", "", "Expand the arguments as if they were values"),
        Flag("sc|hedd", "", "As the pool's schedd sees it"),
        Flag("st|artd", "", "As a node of the pool sees it"),
        Flag("col|lector", "", "As the pool's collector sees it"),
        Flag("neg|otiator", "", "As the pool's negotiator sees it"),
        Flag("n|ame", "<node>", "Which node; the first by default"),
        Flag("p|ool", "<host[:port]>", "Ask a daemon of the pool whose head is there"),
        Flag("vers|ion", "", "Show the version and exit"),
        Flag("mix|edcase", "", "Accepted; it concerns only -set and its like"),
        debug_flag("deb|ug"),
    ],
    lacking="set unset rset runset addr|ess used unused trace",
)

_AD_TYPES = {"schedd": "Scheduler", "startd": "Machine", "collector": "Collector", "negotiator": "Negotiator"}


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    words = arguments.words
    if words and words[0].lower() == "use":
        return knob_text.print_templates("".join(words[1:]), arguments)
    if arguments.last("master", "name", "pool", *_AD_TYPES) and is_shared_pool(arguments.value("pool")):
        return _ask_daemon(pool_client(arguments.value("pool")), arguments)
    config, daemon = _view(arguments)
    if writing := arguments.last("writeconfig"):
        if daemon:
            raise USAGE.error("-writeconfig reads this machine's files, so it cannot ask a daemon")
        knob_text.write_config(config, writing.values[0], writing.options, arguments)
    if "config" in arguments:
        knob_text.print_sources(config)
    if "summary" in arguments:
        knob_text.print_summary(config)
    elif "dump" in arguments:
        knob_text.print_config(config, arguments)
    elif "macro" in arguments:
        for word in words:
            print(config.reading().macros.expand(word, Place("the command line")))
    elif words:
        defined = [_show_knob(config, daemon, name, arguments) for name in words]
        return 0 if all(defined) else 1
    elif not ("config" in arguments or writing):
        raise USAGE.error("name a knob, or give -dump")
    return 0


def _ask_daemon(client: Client, arguments: Arguments) -> int:
    from condorlet.client.remote_knobs import RemoteKnobs

    if local := arguments.last("config", "summary", "macro", "default", "root-config", "writeconfig"):
        raise USAGE.error(
            f"-{local.name} reads this machine's files, so it cannot ask a shared pool's daemon"
        )
    if not (arguments.words or "dump" in arguments):
        raise USAGE.error("name a knob, or give -dump")
    chosen = arguments.last("master", *_AD_TYPES)
    daemon = chosen.name if chosen else "startd" if "name" in arguments else "master"
    knobs = RemoteKnobs(
        client, daemon, arguments.value("name"), [] if "dump" in arguments else arguments.words
    )
    if "dump" in arguments:
        known = {name: macro for name in knobs.names() if (macro := knobs.find(name))}
        knob_text.print_dump(knobs.machine, known, lambda name: knobs.get(name) or "", arguments)
        return 0
    defined = []
    for name in arguments.words:
        macro = knobs.find(name)
        value = macro and (macro.value if "raw" in arguments else knobs.get(name))
        if macro and value and "evaluate" in arguments:
            value = _evaluated(client, knobs.machine, daemon, macro._replace(value=value))
        defined.append(knob_text.print_knob(name, macro, value, arguments))
    return 0 if all(defined) else 1


def _view(arguments: Arguments) -> tuple[Config, str | None]:
    """The configuration that was asked about, and the kind of daemon if it is a running one's."""
    root = arguments.value("root-config")
    config = load(Path(root), os.environ) if root else pool_config()
    chosen = arguments.last("master", *_AD_TYPES)
    if chosen is None and "name" not in arguments:
        if "subsystem" in arguments or "local-name" in arguments:
            config = config.scoped(
                arguments.value("subsystem") or "TOOL", arguments.value("local-name") or ""
            )
        return config, None
    from condorlet.runtime.roles import config_for

    daemon = chosen.name if chosen else "startd"
    folder = PoolFolder.locate(os.environ)
    folder.endpoints()
    if daemon == "master":
        return config.scoped("MASTER"), daemon
    return config_for(
        _node(folder, arguments.value("name")) if daemon == "startd" else daemon, config
    ), daemon


def _node(folder: PoolFolder, name: str | None) -> str:
    from condorlet.client.folder.manifest import read_manifest

    nodes = read_manifest(folder).node_names
    node = next((node for node in nodes if name is None or node in name.lower().split("@")), None)
    if node is None:
        raise CondorletError(f"Can't find address for startd {name}. The nodes are: {', '.join(nodes)}.")
    return node


def _show_knob(config: Config, daemon: str | None, name: str, arguments: Arguments) -> bool:
    macros = config.reading().macros
    macro = macros.built_in(name) if "default" in arguments else macros.find(name)
    if macro is None or "raw" in arguments:
        value = macro and macro.value
    elif "default" in arguments:
        value = macros.expand(macro.value) or None
    else:
        value = config.get(name)
    if value and daemon and "evaluate" in arguments:
        found = Macro(name, value, config.place(name))
        client = pool_client(arguments.value("pool"))
        value = _evaluated(client, config.get("FULL_HOSTNAME") or "", daemon, found)
    return knob_text.print_knob(name, macro, value, arguments)


def _evaluated(client: Client, machine: str, daemon: str, knob: Macro) -> str:
    from condorlet.classad import unparse
    from condorlet.lang.config.values import to_expr

    node = f"Machine == {unparse(machine)}" if daemon == "startd" else ""
    ad = next(client.ads(_AD_TYPES[daemon], node), None) if daemon in _AD_TYPES else None
    now = ad.integer("MyCurrentTime", ad.integer("LastHeardFrom")) if ad else 0
    return unparse(to_expr(*knob).evaluate(ad, None, now))
