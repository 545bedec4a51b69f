"""A law workflow of two branches. One outgrows its memory, and law submits it again with twice as much.

    pip install law
    condorlet up && eval "$(condorlet env)"
    PYTHONPATH=$PWD:$PYTHONPATH law run fit.Fit

The results and the jobs' files go to ./out. law.cfg, beside this file, has law's settings.
"""

import os
import time

import law

law.contrib.load("htcondor")

OUT = law.LocalDirectoryTarget(os.path.join(os.path.dirname(os.path.abspath(__file__)), "out"))


class Fit(law.htcondor.HTCondorWorkflow):
    def create_branch_map(self):
        return {0: 10, 1: 300}

    def output(self):
        return OUT.child(f"{self.branch}.txt", type="f")

    def run(self):
        data = b"x" * (self.branch_data << 20)
        time.sleep(3)  # the work
        self.output().dump(str(len(data) >> 20), formatter="text")

    def htcondor_output_directory(self):
        return OUT

    def htcondor_job_config(self, config, job_numbers, branches):
        retries = max(self.workflow_proxy.job_data.attempts.get(number, 0) for number in job_numbers)
        config.custom_content += [
            ("getenv", "True"),
            ("request_memory", 256 * 2**retries),
            # law counts a held job as failed, and would leave it in the queue.
            ("periodic_remove", "JobStatus == 5"),
        ]
        return config
