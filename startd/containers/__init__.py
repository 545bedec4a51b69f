"""Runs jobs in their container images, through the engines that the machine has.

`launcher` chooses an engine for each job, and `engines` finds them. `apptainer` and `docker` drive one each.
`cache` keeps the pulled images, `mounts` says what a container sees of the host, and `helper` runs an
engine's commands other than the job itself.
"""
