"""What the file checks let root write."""

import os
import pwd
from types import SimpleNamespace

import pytest

from support.submitting import describe, jobs_in


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write in a folder with no write bit")
def test_root_may_submit_from_its_home_although_red_hat_ships_it_read_only(tmp_path, monkeypatch):
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: SimpleNamespace(pw_dir=str(tmp_path)))
    tmp_path.chmod(0o550)
    (job,) = jobs_in(describe("executable = /bin/sh\nskip_filechecks = false\noutput = o\nqueue", tmp_path))
    assert job["Out"] == "o"
