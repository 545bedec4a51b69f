"""The commands that submit, show and act on jobs.

They call the pool through `condorlet.client`. Only `submit_dag` and `dagman` import `condorlet.dagman`.
"""
