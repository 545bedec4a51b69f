"""The startd with the real schedd, for what needs both: sandboxes and their checkpoints."""

import asyncio

from condorlet.proto.services import Files
from support.local import LocalPool


def test_a_sandboxed_job_resumes_from_its_checkpoint_after_an_eviction(tmp_path):
    async def scenario():
        async with LocalPool(tmp_path) as pool:
            pool.write(
                "job.sh",
                """
                #!/bin/sh
                [ "$PWD" = "$_CONDOR_SCRATCH_DIR" ] || exit 9
                step=$(($(cat state 2>/dev/null || echo 0) + 1))
                echo $step | tee state | tee -a @WORK@/steps
                [ $step -eq 1 ] && exit 85
                [ "$(wc -l <@WORK@/steps)" -eq 3 ] || exec sleep 600
                """,
            )
            lines = (
                "checkpoint_exit_code = 85\ntransfer_checkpoint_files = state\nshould_transfer_files = YES"
            )
            cluster = await pool.submit(f"executable = job.sh\noutput = out\n{lines}\nqueue")
            await pool.until(lambda: len(pool.read("steps")) == 2)
            await pool.act("VACATE", cluster)
            [job] = await pool.finish(cluster)
            assert (job["ExitCode"], job["NumJobStarts"]) == (0, 2)
            assert (pool.read("steps"), pool.read("out")) == (["1", "2", "2"], ["1", "2"])

    asyncio.run(scenario())


def test_a_job_that_is_removed_while_its_input_arrives_never_starts(tmp_path):
    async def scenario():
        async with LocalPool(tmp_path) as pool:
            asked = asyncio.Event()

            async def never_answer(request):
                asked.set()
                yield await asyncio.Future()

            pool.services["schedd"].interfaces()[Files].fetch_input = never_answer
            cluster = await pool.submit("executable = /bin/true\nshould_transfer_files = YES\nqueue")
            await asked.wait()
            await pool.act("REMOVE", cluster)
            [job] = await pool.finish(cluster)
            assert job["NumJobStarts"] == 0

    asyncio.run(scenario())
