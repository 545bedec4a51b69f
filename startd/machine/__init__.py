"""Finds out what this machine is and which GPUs it has. It imports nothing else of the startd."""
