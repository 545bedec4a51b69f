"""DAGMan: runs a DAG's nodes as jobs of the schedd. See docs/dags.md.

`submission` describes the manager's own job. `state` makes every decision with no I/O, helped by
`dependencies`, `node_cluster`, `script_queue` and `throttle`. The `manager` carries them out: it submits
`node_jobs`, and runs `scripts` or plays `scripted` ones. It writes the journal, `rescue` files, the
`nodes_log`, `reports`, `status_files` and `metrics`. `locking` keeps two managers off one DAG's files, and
`recovery` takes up an earlier manager's run. `publishing` tells the schedd how the nodes stand, and `spooler`
sends their files when the manager runs in a shadow. `program` starts the manager, and deals with its failure.

The language is in `condorlet.lang.dag`, and the journal's format in `condorlet.model.dag`. The package
reaches the schedd only through the RPCs in `schedd_calls`, and imports no other daemon.
"""
