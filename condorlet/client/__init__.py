"""Finds a pool and calls it, for the commands, the bindings, the kit, the checker and DAGMan.

It may import `runtime` and the packages below that. It imports no daemon and no Ray, and this file imports
nothing, so that a command loads only what it uses.
"""
