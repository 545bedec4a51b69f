"""`condorlet health` fails for a node that answers and cannot start jobs, and recovers with it."""


def test_a_node_whose_starter_keeps_dying_is_unhealthy(pool):
    def health():
        return pool.run("condorlet", "health", check=False)

    assert health().stdout == "Healthy.\n"
    pool.write("job.sh", "#!/bin/sh\nkill -KILL $PPID\nexec /bin/sleep 600")
    pool.submit("executable = job.sh\nrequest_cpus = 4\nqueue 10")
    done = pool.until(lambda: (done := health()).returncode and done)
    assert done.stderr.startswith("node1 cannot start jobs: ") and "starter" in done.stderr
    pool.run("condor_rm", "-all")
    pool.until(lambda: health().returncode == 0)
