"""Has every schedd in this process check its own state after each commit."""

import contextlib
from unittest import mock

from condorlet.schedd.service import ScheddService

LONGEST_QUEUE = 300
"""A longer queue is checked at a share of its commits, since a check reads all of it."""


@contextlib.contextmanager
def validating():
    """Yields the list in which the faults gather. An exception would only make the schedd recover."""
    faults, committed, skipped = [], ScheddService.committed, 0

    def check_first(schedd, effects, log_failures):
        nonlocal skipped
        skipped += 1
        if schedd.queue_length() <= LONGEST_QUEUE or skipped >= schedd.queue_length() // 10:
            skipped = 0
            try:
                faults.extend(schedd.validate())
            except Exception as error:
                faults.append(f"validate() raised {error!r}")
        committed(schedd, effects, log_failures)

    with mock.patch.object(ScheddService, "committed", check_first):
        yield faults
