import pytest

from support import submit_cases
from support.submitting import describe, jobs_in


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    """A folder of sample files, which tests only read."""
    folder = tmp_path_factory.mktemp("work")
    submit_cases.write_files(folder)
    return folder


@pytest.fixture
def submit(work):
    """The jobs and the warnings for some lines, which follow `executable = job.sh` in job.sub."""

    def submit(lines, config="", **options):
        description = describe(f"executable = job.sh\n{lines}\n", work, config, **options)
        return jobs_in(description), description.warnings

    return submit
