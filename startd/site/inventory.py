"""MACHINE_RESOURCE_INVENTORY_*: the scripts that find a node's custom resources when it starts."""

import asyncio
import dataclasses
import logging

from condorlet.classad import ClassAd
from condorlet.lang.config import Config
from condorlet.lang.config.inventories import inventory_commands
from condorlet.lang.submit.arguments import QuotingError
from condorlet.startd.machine.detect import Machine
from condorlet.startd.site.programs import Program, ask, site_account, site_environment, words_of

log = logging.getLogger(__name__)


async def with_inventories(config: Config, machine: Machine) -> Machine:
    """The machine, with what its scripts print. They all run at once."""
    if not (machine.is_real and (commands := inventory_commands(config))):
        return machine
    account = site_account(config, as_root=machine.changes_accounts)
    ads = await asyncio.gather(*(_take(config, name, line, account) for name, line in commands.items()))
    return dataclasses.replace(machine, inventories=dict(zip(commands, ads, strict=True)))


async def _take(config: Config, name: str, command: str, account: tuple[int, int] | None) -> ClassAd:
    knob = f"MACHINE_RESOURCE_INVENTORY_{name}"
    try:
        program = Program(words_of(command) or [""], site_environment(config), account=account)
    except QuotingError as error:
        log.warning("%s cannot be read: %s", knob, error)
        return ClassAd()
    ad = await ask(knob, program, config.number("CONDORLET_INVENTORY_TIMEOUT"))
    if f"Detected{name}" not in ad:
        log.warning("%s gave no Detected%s, so this node has none", knob, name)
    return ad
