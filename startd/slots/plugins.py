"""What a node knows of file transfer plug-ins."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from condorlet.classad import ClassAd, Expr


class Plugin(NamedTuple):
    """A program that moves files to and from URLs."""

    path: str
    protocol: int = 2
    """1 takes one file as arguments. 2 and later take ads, and from 4 on PluginData has ads of its own."""
    from_job: bool = False

    @property
    def name(self) -> str:
        """What the job's variables for this plug-in start with, before an underscore."""
        base = os.path.basename(self.path)
        return (base.partition("_plugin")[0] if "_plugin" in base else os.path.splitext(base)[0]).upper()


BUILT_IN = Plugin("curl_plugin")
"""Stands for `startd.files.web`, which takes the place of HTCondor's plug-in of this name."""
BUILT_IN_METHODS = ("dav", "davs", "http", "https")


class PluginRules(NamedTuple):
    """What the config, and the plug-ins that it names, say about URLs."""

    by_method: Mapping[str, Plugin]
    environment: Mapping[str, str]
    """What the site's plug-ins get of the node's environment."""
    lifetime: float
    refuses_jobs_own: Expr | None
    is_enabled: bool

    def attributes(self) -> ClassAd:
        if not self.is_enabled:
            return ClassAd()
        methods = ",".join(sorted({"file", *self.by_method}))
        return ClassAd({"HasFileTransferPluginMethods": methods, "HasJobTransferPlugins": True})
