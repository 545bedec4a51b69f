"""From a submit file to the files that come back, through the real daemons."""

import asyncio

from support.local import LocalPool


def test_a_job_gets_its_input_and_its_output_comes_back_under_names_from_the_match(tmp_path):
    async def main():
        async with LocalPool(tmp_path) as pool:
            pool.write("data/node1.txt", "mine\n")
            pool.write(
                "job.sh", "#!/bin/sh\nmkdir made; cat node1.txt - >made/both; echo out; echo err >&2\n"
            )
            pool.write("in", "stdin\n")
            cluster = await pool.submit("""
                executable = job.sh
                should_transfer_files = YES
                input = in
                output = both.$$(Machine)
                error = both.$$(Machine)
                transfer_input_files = data/$$(Machine).txt
                transfer_output_files = made
                transfer_output_remaps = "made = kept/$(Process)"
                queue
            """)
            await pool.finish(cluster)
            assert pool.read("kept/0/both") == ["mine", "stdin"]
            assert pool.read("both.node1") == ["out", "err"]

    asyncio.run(main())


def test_without_transfer_a_read_only_output_file_holds_the_job_even_under_root(tmp_path):
    async def main():
        async with LocalPool(tmp_path) as pool:
            cluster = await pool.submit("shell = echo new\noutput = o\nhold = true\nqueue")
            pool.write("o", "old\n").chmod(0o444)
            await pool.act("RELEASE", cluster)
            await pool.reach("HoldReasonCode == 7 && HoldReasonSubCode == 13")
            assert pool.read("o") == ["old"]

    asyncio.run(main())


def test_the_ad_counts_what_was_moved_and_an_empty_transfer_logs_no_start(tmp_path):
    async def main():
        async with LocalPool(tmp_path) as pool:
            pool.write("d/in", "12345")
            script = pool.write(
                "job.sh", "#!/bin/sh\necho abc; touch -d @1000 _condor_stdout; echo de >d/b\n"
            )
            moved = "should_transfer_files = YES\nlog = $(Cluster).log\n"
            files = "transfer_input_files = d\ntransfer_output_files = d/b\noutput = o\n"
            await pool.finish(await pool.submit(f"executable = job.sh\n{moved}{files}queue"))
            await pool.finish(await pool.submit(f"executable = /bin/true\n{moved}queue"))
            busy, _ = await pool.history()
            stats = [busy[f"Transfer{way}Stats"] for way in ("Input", "Output")]
            assert [(each["CedarFilesCountTotal"], each["CedarSizeBytesTotal"]) for each in stats] == [
                (2, script.stat().st_size + 5),
                (2, 7),
            ]
            assert (busy["StdoutMtime"], "StderrMtime" in busy, busy["ScratchDirFileCount"]) == (
                1000,
                False,
                6,
            )
            starts = [sum("Started transferring output" in x for x in pool.read(f"{n}.log")) for n in (1, 2)]
            assert starts == [1, 0]

    asyncio.run(main())
