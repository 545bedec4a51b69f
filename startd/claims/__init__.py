"""The claims on a node's slots, and the attempts of jobs that run on them.

They carry out what `slots.policy` decides, launch jobs through the interfaces of `launch.launcher`, and
report through `sync`. They know nothing of how a job's process is made.
"""
