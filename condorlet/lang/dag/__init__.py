"""The DAG language: `statements` splits a file, and `reader` makes a `graph` of it.

The reader is helped by `descriptions`, `node_statements` and `manager_statements`. `options` are
condor_submit_dag's, `settings` combines them with the DAGMAN_* knobs, and `loading` reads all of these
together. The package only reads files; `condorlet.dagman` runs a DAG.
"""
