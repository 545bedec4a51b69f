"""pycondor, unpatched."""


def test_a_dag_retries_its_failed_node_and_then_runs_the_child(condor_pool, run_example, tmp_path):
    # Snakemake's executor brings HTCondor's wheel. Without that, pycondor runs condor_version.
    (no_wheel := tmp_path / "no-wheel").mkdir()
    (no_wheel / "htcondor.py").write_text("raise ImportError")
    run_example("pycondor", "sweep.py", first_on_path=no_wheel)
    manager = condor_pool.jobs[0]
    manager.wait()
    ends = {}
    for job in condor_pool.jobs[1:]:
        ends.setdefault(job.ad["DAGNodeName"], []).append(job.ad["ExitCode"])
    assert (manager.ad["ExitCode"], ends) == (
        0,
        {"fit_clean": [0], "fit_noisy": [1, 0], "summary_arg_0": [0]},
    )
    # These files' names come from VARS, through `job_name = $(job_name)`.
    assert (tmp_path / "condor/fit_noisy.output").read_text() == "noisy converged\n"
    assert (tmp_path / "condor/summary.output").read_text() == "clean converged\nnoisy converged\n"
