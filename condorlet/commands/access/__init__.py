"""The commands for a shared pool's logins and tokens."""
