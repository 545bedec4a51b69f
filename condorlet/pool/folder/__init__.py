"""Takes a folder for a pool: its lock, its configuration file and its control socket.

It imports no other part of `pool`. What commands read from such a folder is in `condorlet.client.folder`.
"""
