"""output_directory, failure files, streams and directory limits. The results are those of HTCondor 25.14."""

import errno

import pytest

from condorlet.proto.claims_pb2 import Exit
from condorlet.startd.files import TransferFailed
from support.transfer import contents, write

MADE = {"_condor_stdout": "said", "result": "1", "d/x": "2"}
FAILS = {"exit": Exit(code=1), "Out": "o", "JobSuccessExitCode": 0}


async def hold(work):
    with pytest.raises(TransferFailed) as caught:
        await work
    return caught.value.code, caught.value.subcode


async def test_output_directory_takes_every_relative_name_and_no_absolute_one(rig):
    remaps = f"result = sub/r; d = {rig.iwd}/abs"
    await rig.run_job(
        MADE, OutputDirectory="run/a", Out="logs/o", TransferOutput="result,d", TransferOutputRemaps=remaps
    )
    assert contents(rig.iwd) == {"run/a/logs/o": "said", "run/a/sub/r": "1", "abs/x": "2"}


async def test_output_directory_is_made_even_for_no_output(rig):
    await rig.run_job({}, OutputDirectory="run/a")
    assert (rig.iwd / "run/a").is_dir()


@pytest.mark.parametrize("made", [MADE, {}])
async def test_an_output_directory_that_is_a_file_holds_the_job(rig, made):
    write(rig.iwd, {"run": ""})
    assert await hold(rig.run_job(made, OutputDirectory="run")) == (12, errno.ENOTDIR)


async def test_a_stream_is_neither_remapped_nor_put_in_the_output_directory(rig):
    await rig.run_job(MADE, OutputDirectory="run", Out="o", StreamOut=True, TransferOutputRemaps="o = p")
    assert contents(rig.iwd) == {"o": "said", "run/result": "1"}


@pytest.mark.parametrize("when", ["ON_EXIT", "ON_SUCCESS"])
async def test_a_job_that_misses_its_success_code_returns_only_its_streams(rig, when):
    await rig.run_job(MADE, **FAILS, WhenToTransferOutput=when, TransferOutput="result,absent")
    assert contents(rig.iwd) == {"o": "said"}


async def test_and_those_of_its_failure_files_that_exist(rig):
    listed = {
        "FailureFiles": "absent, result, d/x",
        "TransferOutput": "d",
        "TransferOutputRemaps": "result=r",
    }
    await rig.run_job(MADE, **FAILS, **listed)
    assert contents(rig.iwd) == {"o": "said", "r": "1", "x": "2"}


async def test_a_job_that_succeeds_returns_no_failure_files(rig):
    await rig.run_job(MADE, JobSuccessExitCode=0, FailureFiles="d")
    assert contents(rig.iwd) == {"result": "1"}


async def test_failure_files_come_back_when_input_fails(rig):
    write(rig.iwd, {"in": "1"})
    starting = rig.start(TransferInput="absent,in", FailureFiles="in", TransferOutputRemaps="in=back")
    assert await hold(starting) == (13, errno.ENOENT)
    assert contents(rig.iwd) == {"in": "1", "back": "1"}


async def test_without_spool_on_evict_an_eviction_delivers_the_output(rig):
    await rig.run_job(MADE, exit=None, Out="o", WhenToTransferOutput="ON_EXIT_OR_EVICT", SpoolOnEvict=False)
    assert (contents(rig.iwd), contents(rig.spool)) == ({"o": "said", "result": "1"}, {})


async def test_a_link_that_leads_nowhere_is_passed_over_unless_it_is_listed(rig):
    write(rig.iwd, {"d/x": "1"})
    (rig.iwd / "d/link").symlink_to("gone")
    await rig.start(TransferInput="d")
    assert [path.name for path in (rig.scratch / "d").iterdir()] == ["x"]
    assert await hold(rig.start(TransferInput="d/link")) == (13, errno.ENOENT)


async def test_a_proxy_goes_to_the_top_of_the_sandbox_and_never_comes_back(rig):
    write(rig.iwd, {"keys/proxy": "1"})
    sandbox = await rig.start(x509userproxy="keys/proxy", PreserveRelativePaths=True)
    assert contents(rig.scratch) == {"proxy": "1"}
    assert (rig.scratch / "proxy").stat().st_mode & 0o777 == 0o600
    write(rig.scratch, {"proxy": "renewed"})
    await sandbox.store_output(Exit(code=0))
    assert contents(rig.iwd) == {"keys/proxy": "1"}


@pytest.mark.parametrize(
    ("asked", "code"),
    [
        ({"TransferInput": "../iwd2/f"}, (13, errno.EACCES)),
        ({"TransferInput": "link"}, (13, errno.EACCES)),
        ({"TransferOutputRemaps": "result = ../iwd2/r"}, (12, errno.EACCES)),
        ({"TransferOutputRemaps": "result = link"}, (12, errno.EACCES)),
        ({"OutputDirectory": "../new"}, (12, errno.EACCES)),
        ({"Out": "../iwd2/o", "StreamOut": True}, (9, 0)),
    ],
)
async def test_the_sites_directory_limit_holds_a_job_that_reaches_outside(rig, asked, code):
    write(rig.root, {"iwd2/f": "kept"})
    (rig.iwd / "link").symlink_to("../iwd2/f")
    rig.service.allowed_folders = [str(rig.iwd)]
    assert await hold(rig.run_job(MADE, **asked, LimitDirectoryAccess="/")) == code
    assert (contents(rig.root / "iwd2"), (rig.root / "new").exists()) == ({"f": "kept"}, False)


@pytest.mark.parametrize("allowed", ["{}/iwd", "/absent, {}/i*", "/*/iwd"])
async def test_a_jobs_own_limit_allows_its_folders_its_checkpoint_and_the_null_device(rig, allowed):
    write(rig.iwd, {"d/in": "1"})
    job = {"LimitDirectoryAccess": allowed.format(rig.root), "WhenToTransferOutput": "ON_EXIT_OR_EVICT"}
    await rig.run_job({"saved": "2"}, exit=None, **job)
    await rig.run_job(MADE, **job, TransferInput="d", TransferOutputRemaps="saved=a/b; result=/dev/null")
    assert contents(rig.iwd) == {"d/in": "1", "a/b": "2"}
    assert await hold(rig.start(**job, TransferInput="/bin/true")) == (13, errno.EACCES)
