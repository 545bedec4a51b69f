"""Says what is wrong with a configuration, and refuses one that a daemon could not start with."""

from collections.abc import Callable, Iterator
from functools import partial

from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.runtime.roles import config_for


def check_config(config: Config, nodes: list[str], warn: Callable[[str], object]) -> None:
    """Each problem is said once: raised if a daemon needs that knob, else given to `warn`."""
    from condorlet.lang.config.problems import find_problems  # slow to import, and few commands need it

    problems = find_problems(config)
    # The daemons' modules are slow to import, so a sound configuration goes without this.
    fault = _fatal(config, nodes, problems) if problems else None
    for problem in problems:
        if not (fault and _is_at(problem, fault)):
            warn(problem)
    if fault:
        raise fault


def _is_at(problem: str, fault: InputError) -> bool:
    """Whether a problem is that fault. It may give the knob a prefix, as in node2.MEMORY."""
    return problem.startswith(f"{fault.place}: ") and fault.cause.lower() in problem.lower()


def _fatal(config: Config, nodes: list[str], problems: list[str]) -> InputError | None:
    for read in _readers(config, nodes):
        try:
            read()
        except InputError as fault:
            # Any other fault may be due to the stand-in for the host, and is the daemon's to find.
            if any(_is_at(problem, fault) for problem in problems):
                return fault
    return None


def _readers(config: Config, nodes: list[str]) -> Iterator[Callable[[], object]]:
    from condorlet.classad import ClassAd
    from condorlet.negotiator.settings import NegotiatorSettings
    from condorlet.schedd.service import Settings as ScheddSettings

    yield partial(NegotiatorSettings, config_for("negotiator", config))
    yield partial(ScheddSettings, config_for("schedd", config), ClassAd())
    for node in nodes:
        yield partial(_read_node, config_for(node, config))


def _read_node(config: Config) -> None:
    from condorlet.startd.machine.detect import Machine
    from condorlet.startd.site import plugins
    from condorlet.startd.slots import layout, settings

    planned = layout.plan(config, Machine(cpus=1 << 10, memory_mib=1 << 30, disk_kib=1 << 40))
    resources = [name for name in planned.total.amounts if name != layout.SWAP]
    for slot in planned.slots:
        settings.read(config, slot, resources, "/", plugins.rules_from(config, None))
