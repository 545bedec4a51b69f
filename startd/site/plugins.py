"""FILETRANSFER_PLUGINS: asks each of the site's plug-ins which URLs it takes."""

import asyncio
import logging
import os
import re

from condorlet.lang.config import Config
from condorlet.startd.site.programs import Program, ask, site_account, site_environment
from condorlet.startd.slots.plugins import BUILT_IN, BUILT_IN_METHODS, Plugin, PluginRules

log = logging.getLogger(__name__)

_PASSED_ON = re.compile(
    r"(?i)PATH|LANG|LC_\w+|\w+_proxy|SSL_CERT_(FILE|DIR)|X509_CERT_DIR|(CONDOR_)?CURL_\w+"
)
_CREDENTIAL = "X509_USER_PROXY"


def listed(config: Config) -> list[str]:
    """The paths of the plug-ins that have to be asked."""
    return [path for path in _paths(config) if path != BUILT_IN.path]


def rules_from(config: Config, found: dict[str, Plugin] | None) -> PluginRules:
    """`found` is the answer of `discover`. Without one, no plug-in but the built-in one is known."""
    if found is None:
        found = dict.fromkeys(BUILT_IN_METHODS if BUILT_IN.path in _paths(config) else (), BUILT_IN)
    given = site_environment(config)
    return PluginRules(
        by_method=found,
        environment={
            name: given[name] for name in given if _PASSED_ON.fullmatch(name) and name != _CREDENTIAL
        },
        lifetime=config.number("MAX_FILE_TRANSFER_PLUGIN_LIFETIME"),
        refuses_jobs_own=config.expr_if_sound("STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS"),
        is_enabled=config.boolean("ENABLE_URL_TRANSFERS"),
    )


async def discover(config: Config, *, as_root: bool = False) -> dict[str, Plugin]:
    """The plug-in for each method. Of two that take one, the later in the list wins."""
    answers = await asyncio.gather(*(_methods_of(config, path, as_root) for path in _paths(config)))
    return {method: plugin for answer in answers for method, plugin in answer.items()}


def _paths(config: Config) -> list[str]:
    """The list, in which HTCondor's curl plug-in stands for ours unless it is installed."""
    paths = config.words("FILETRANSFER_PLUGINS") if config.boolean("ENABLE_URL_TRANSFERS") else []
    return [BUILT_IN.path if _is_absent_curl(path) else path for path in paths]


def _is_absent_curl(path: str) -> bool:
    return os.path.basename(path) == BUILT_IN.path and not os.path.exists(path)


async def _methods_of(config: Config, path: str, as_root: bool) -> dict[str, Plugin]:
    if path == BUILT_IN.path:
        return dict.fromkeys(BUILT_IN_METHODS, BUILT_IN)
    label, path = f"the plug-in {path}", os.path.join("/", path)
    program = Program(
        [path, "-classad"], site_environment(config), "/", site_account(config, as_root=as_root)
    )
    ad = await ask(label, program, config.number("FILETRANSFER_PLUGIN_CLASSAD_TIMEOUT"))
    if not (methods := re.findall(r"[a-z0-9]+", ad.string("SupportedMethods").lower())):
        log.warning("%s names no SupportedMethods, and is left out", label)
    protocol = ad.integer("ProtocolVersion")
    return dict.fromkeys(
        methods, Plugin(path, protocol if 1 <= protocol <= 100 else 1 + ad.boolean("MultipleFileSupport"))
    )
