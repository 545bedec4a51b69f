"""DAGMan: workflows of jobs. See docs/dags.md.

The language: `statements` splits a file, and `reader` makes a `graph` of it.
Before a DAG runs: `options` are condor_submit_dag's, and `submission` describes the manager's job.
The decisions: `course` moves each node's `progress` on, with no I/O.
The `manager` carries them out. It makes `node_jobs`, runs `scripts` or plays `scripted` ones, keeps a
`journal` to recover from, and writes `rescue` files and `reports`.
From one manager to the next: `succession` says whose the files are, and `takeover` what carries over.
"""
