"""Backups of a head or a local pool: the file's format, making one while the pool runs, and restoring one."""
