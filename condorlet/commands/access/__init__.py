"""The commands for a shared pool's logins and tokens.

They keep files only in a login's folder and tokens.d, and import nothing of `condorlet.pool`.
"""
