"""Lays out a pool's folder and its configuration. `condorlet.client.folder` finds things in it."""
