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
