"""The DAG language: `statements` splits a file, and `reader` makes a `graph` of it.

The reader leaves named submit descriptions to `descriptions`, and CONFIG and its kin to `manager_statements`.
`options` are condor_submit_dag's, and `settings` combines them with the DAGMAN_* knobs. The package only
reads files; `condorlet.dagman` runs a DAG.
"""
