"""What concerns only a job's program does not stand in the way of a scripted job, or of a check."""

from pathlib import Path

import pytest

from condorlet.errors import InputError
from condorlet.testing import Exit, Pool
from support.checking import check

REAL_WORLD = """
universe = container
container_image = docker://debian
transfer_input_files = osdf:///data/big.tar
checkpoint_destination = results
use_oauth_services = scitokens
x509userproxy = absent.pem
max_retries = 2
queue
"""


def test_a_scripted_job_needs_no_image_plug_in_or_credential(condor_pool):
    (job,) = condor_pool.submit(REAL_WORLD, outcomes=[Exit(1), Exit(0)])
    job.wait()
    assert (job.status, len(job.attempts)) == ("completed", 2)


def test_nor_does_one_from_the_bindings_or_a_dag(condor_pool):
    with condor_pool.bindings(outcomes=[Exit(0)]):
        import htcondor2

        assert htcondor2.Schedd().submit(htcondor2.Submit(REAL_WORLD)).num_procs() == 1
    dag = condor_pool.submit_dag(f"JOB A {{{REAL_WORLD}}}\n", outcomes={})
    dag.wait()
    assert dag.exit_code == 0


def test_a_scripted_job_is_refused_what_concerns_the_job(condor_pool):
    with pytest.raises(InputError, match="match_list_length = 2: condorlet keeps no list"):
        condor_pool.submit({"executable": "x", "match_list_length": 2}, outcomes=[Exit(0)])


def test_an_edit_cannot_ask_for_it_either(condor_pool):
    (job,) = condor_pool.submit({"executable": "x", "hold": True}, outcomes=[Exit(0)])
    with pytest.raises(Exception, match="LastMatchListLength cannot be set"):
        job.edit(LastMatchListLength=5)
    assert "LastMatchListLength" not in job.ad


def test_check_lists_what_it_did_not_play(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.sub").write_text(REAL_WORLD)
    status, result = check("job.sub")
    assert (status, len(result["policies"])) == (0, 1)
    assert [note["line"] for note in result["notes"] if note["code"] == "not-played"] == [3, 4, 5, 6]
    Path("job.sub").write_text("match_list_length = 5" + REAL_WORLD)
    status, result = check("job.sub")
    assert (status, result["policies"], result["findings"][0]["code"]) == (1, [], "not-played")


@pytest.mark.parametrize(
    ("config", "status"),
    [
        ("", "completed"),
        ("ENABLE_URL_TRANSFERS = false", "idle"),
        ('STARTD_ATTRS = HasFileTransferPluginMethods\nHasFileTransferPluginMethods = "s3"', "idle"),
        ('STARTD_ATTRS = HasFileTransferPluginMethods\nHasFileTransferPluginMethods = "osdf"', "completed"),
    ],
)
def test_a_scripted_job_needs_its_plug_in_where_the_config_says_which_there_are(config, status):
    lines = {"executable": "x", "should_transfer_files": "YES", "transfer_input_files": "osdf:///a"}
    with Pool(engine="simulated", config=config) as pool:
        (job,) = pool.submit(lines, outcomes=[Exit(0)])
        assert job.status == status
