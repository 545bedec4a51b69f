"""A check runs none of the site's programs, and blames no job for what they would have printed."""

from support.checking import check


def test_what_cron_jobs_and_inventory_scripts_would_print_is_assumed(tmp_path):
    (config := tmp_path / "site.conf").write_text(
        f"""STARTD_CRON_JOBLIST = health
        STARTD_CRON_health_EXECUTABLE = /usr/bin/touch
        STARTD_CRON_health_ARGS = {tmp_path}/ran
        STARTD_CRON_health_PERIOD = 5m
        MACHINE_RESOURCE_INVENTORY_Seats = /usr/bin/touch {tmp_path}/ran
        START = NodeIsHealthy =?= true && TARGET.RequestCpus < 4
        """
    )
    for cpus, expected in ((1, []), (4, ["unmatchable"])):
        lines = (
            f"executable = /bin/true\nrequest_memory = 100\nrequest_seats = 2\nrequest_cpus = {cpus}\nqueue\n"
        )
        (job := tmp_path / "job.sub").write_text(lines)
        _, report = check("--config", config, job)
        assert [each["code"] for each in report["findings"]] == expected
    assert not (tmp_path / "ran").exists()
