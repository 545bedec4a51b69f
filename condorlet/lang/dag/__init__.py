"""The DAG language: `statements` splits a file, and `reader` makes a `graph` of it.

`options` are condor_submit_dag's, and `settings` are those with the DAGMAN_* knobs. `condorlet.dagman`
runs a DAG.
"""
