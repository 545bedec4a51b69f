"""The public names of HTCondor's bindings that the stand-ins lack, and the error for using one."""

from typing import NoReturn, TypeVar

from condorlet.bindings.errors import UnsupportedName

_Class = TypeVar("_Class", bound=type)

LACKING = {
    "htcondor2": """
        CredCheck Credd Placementd SecurityContext send_alive set_ready_state
    """,
    "htcondor2.Schedd": """
        addProjectRec addUserRec create_ocu daemonHistory disableProjectRec disableUserRec enableProjectRec
        enableUserRec export_jobs get_claims import_exported_job_results queryProjectAds
        queryUserAds query_ocu refreshGSIProxy removeProjectRec removeUserRec remove_ocu unexport_jobs
        updateProjectRec updateUserRec
    """,
    "htcondor2.Startd": "history rehome",
    "htcondor2.Submit": "jobs procs",
    "htcondor": """
        BlockingMode BulkQueryIterator Claim CredCheck CredStatus Credd EditResult EntryType EventIterator
        FileLock HistoryIterator LockType LogReader ProvisionerState QueryIterator QueueItemsIterator
        ResourceRequestIterator ScheddNegotiate SubmitJobsIterator Token TokenRequest
        enable_classad_extensions lock poll read_events send_alive set_ready_state
    """,
    "htcondor.Schedd": """
        disable_users disable_users_matching edit_multiple enable_users enable_users_matching export_jobs
        import_exported_job_results insert_jobs location negotiate query_users refreshGSIProxy submitMany
        unexport_jobs
    """,
    "htcondor.SecMan": """
        getCommandString invalidateAllSessions setConfig setGSICredential setPoolPassword setTag setToken
    """,
    "htcondor.Submit": "jobs oauth_services procs",
    "classad": """
        ClassAdFileIterator ClassAdStringIterator OldClassAdIterator parse parseOld parseOldAds register
        registerLibrary
    """,
}


def absent(owner: str, name: str) -> NoReturn:
    """A package's `__getattr__`."""
    if name in LACKING.get(owner, "").split():
        raise UnsupportedName(f"{owner}.{name}")
    raise AttributeError(f"{owner} has no attribute {name!r}")


class _Lacking:
    """A method that we lack. It raises on the class as on an instance, since some are static methods."""

    def __init__(self, full_name: str) -> None:
        self._full_name = full_name

    def __get__(self, instance: object, owner: type) -> None:
        raise UnsupportedName(self._full_name)


def with_lacking(stand_in: _Class) -> _Class:
    """Give a class the methods that it lacks, each of which raises an error naming it."""
    owner = f"{'htcondor' if '.version1.' in stand_in.__module__ else 'htcondor2'}.{stand_in.__name__}"
    for name in LACKING[owner].split():
        setattr(stand_in, name, _Lacking(f"{owner}.{name}"))
    return stand_in
