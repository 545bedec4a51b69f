"""Version 1's classes that differ from version 2's only in their results and their exceptions."""

from condorlet.bindings import collector, daemons, event_log, negotiator, startd
from condorlet.bindings.ads import ClassAd
from condorlet.bindings.enums import DaemonType
from condorlet.bindings.errors import HTCondorException
from condorlet.bindings.lacking import with_lacking
from condorlet.bindings.version1.ads import older_function, older_methods
from condorlet.bindings.version1.errors import HTCondorLocateError, htcondor_errors

send_command = older_function(daemons.send_command, htcondor_errors)


@older_methods(htcondor_errors)
class Collector(collector.Collector):
    """A pool's collector."""

    def locate(self, daemon_type: DaemonType, name: str | None = None) -> ClassAd:
        try:
            location = super().locate(daemon_type, name)
        except HTCondorException as error:
            raise HTCondorLocateError(str(error)) from None
        if location is None:
            raise HTCondorLocateError(f"The pool has no {daemon_type.name} named {name!r}.")
        return location


@older_methods(htcondor_errors)
class JobEventLog(event_log.JobEventLog):
    """An iterator over a user log."""


@older_methods(htcondor_errors)
class Negotiator(negotiator.Negotiator):
    """Users' priorities and usage."""

    def getPriorities(self, rollup: bool = False) -> list[ClassAd]:  # type: ignore[override]
        return list(super().getPriorities(rollup))

    def getResourceUsage(self, user: str) -> list[ClassAd]:  # type: ignore[override]
        return list(super().getResourceUsage(user))


@older_methods(htcondor_errors)
class RemoteParam(daemons.RemoteParam):
    """A daemon's configuration."""


@older_methods(htcondor_errors)
class Startd(startd.Startd):
    """One node."""


@with_lacking
@older_methods(htcondor_errors)
class SecMan:
    """Of the security manager, only `ping`."""

    def ping(self, ad: ClassAd | str, command: str = "DC_NOP") -> ClassAd:
        return daemons.ping(ad, command)
