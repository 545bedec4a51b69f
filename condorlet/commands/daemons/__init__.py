"""The commands that ask or tell a running pool's daemons about slots, priorities and knobs.

They call the pool through `condorlet.client`, and import nothing of `condorlet.pool`.
"""
