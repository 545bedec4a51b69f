"""Run the tests of the databases on the oldest SQLite that condorlet supports.

    LD_LIBRARY_PATH=<the folder of that libsqlite3.so.0> python scripts/on_oldest_sqlite.py

It needs a Python that loads SQLite as a shared library, and fails if another version was loaded.
"""

import os
import sys

TESTS = (
    *("tests/schedd/test_sqlite.py", "tests/schedd/test_durability.py", "tests/schedd/test_restore.py"),
    *(
        "tests/formats/test_queue_formats.py",
        "tests/negotiator/test_accountant.py",
        "tests/client/spooling/test_calls.py",
    ),
)


def main() -> int:
    # Python's module names functions of newer releases, such as sqlite3_deserialize, which we never call.
    usual = sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY)
    import sqlite3

    sys.setdlopenflags(usual)
    import pytest

    from condorlet.runtime.daemon.database import OLDEST_SQLITE

    if sqlite3.sqlite_version_info != OLDEST_SQLITE:
        sys.exit(f"SQLite {sqlite3.sqlite_version} was loaded, not {'.'.join(map(str, OLDEST_SQLITE))}.")
    return pytest.main(["-q", *TESTS])


if __name__ == "__main__":
    sys.exit(main())
