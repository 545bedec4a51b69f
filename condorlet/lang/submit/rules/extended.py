"""The commands that a site adds to the submit language, or takes away, with EXTENDED_SUBMIT_COMMANDS."""

import os
from collections.abc import Callable
from functools import lru_cache

from condorlet.classad import ERROR, UNDEFINED
from condorlet.lang.config.submit_attrs import extended_commands
from condorlet.lang.config.unsupported import BY_ATTRIBUTE
from condorlet.lang.config.values import to_words
from condorlet.lang.submit.ad_builder import AdBuilder, Item, Rule
from condorlet.lang.submit.rules import refusals
from condorlet.lang.submit.settings import Setting, parse_item


@lru_cache(4)
def extended_rules(knob_text: str) -> dict[str, Rule]:
    """The rule for each of the site's commands, by lower-case name. A later line replaces an earlier one."""
    examples = extended_commands(knob_text)[0].items()
    latest = {name.lower(): (name, parse_item(str(example))) for name, example in examples}
    return {key: _rule(name, like) for key, (name, like) in latest.items() if like is not UNDEFINED}


def _rule(attribute: str, example: Item) -> Rule:
    read = _reader(example)

    def rule(job: AdBuilder) -> None:
        if setting := job.setting(attribute.lower()):
            job.set(attribute, read(job, setting), setting)
            if feature := BY_ATTRIBUTE.get(attribute.lower()):
                refusals.check_command(job, setting, feature)

    return rule


def _reader(example: Item) -> Callable[[AdBuilder, Setting], Item]:
    """How to read a command whose values are to be like this one."""
    if example is ERROR:
        return _disabled
    if isinstance(example, bool):
        return lambda _, setting: setting.boolean()
    if isinstance(example, int):
        return _unsigned if example >= 0 else lambda _, setting: setting.integer()
    if not isinstance(example, str):
        return lambda _, setting: setting.expression()
    if "," in example:
        return lambda _, setting: ",".join(to_words(setting.unquoted()))
    return _path if example.lower().startswith("file") else lambda _, setting: setting.unquoted()


def _disabled(job: AdBuilder, setting: Setting) -> Item:
    raise setting.error("has been disabled by the administrator", "EXTENDED_SUBMIT_COMMANDS says so.")


def _unsigned(job: AdBuilder, setting: Setting) -> int:
    if (number := setting.integer()) < 0:
        raise setting.error("must not be negative")
    return number


def _path(job: AdBuilder, setting: Setting) -> str:
    folder = job.setting("initialdir")  # Iwd is not set yet
    path = setting.unquoted()
    return path and os.path.join(job.submission.cwd, folder.text if folder else "", path)
