"""Finds out what this machine is and which GPUs it has."""
