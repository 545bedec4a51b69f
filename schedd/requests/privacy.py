"""Jobs as people other than their owners see them: without their environments, which may hold secrets."""

from condorlet.classad import ClassAd
from condorlet.runtime.ownership import owns, without_private
from condorlet.runtime.rpc.callers import Caller, Level


class View:
    """Gives a job's ad as a caller may see it.

    Use it before evaluating the caller's expression, or sending.
    """

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._sees_all = caller.has(Level.ADMINISTRATOR)
        self._shared: ClassAd | None = None
        self._public: ClassAd | None = None

    def __call__(self, job: ClassAd) -> ClassAd:
        if self._sees_all or owns(self._caller, job):
            return job
        if job.parent is not self._shared:
            self._shared, self._public = job.parent, job.parent and without_private(job.parent)
        return without_private(job, self._public)
