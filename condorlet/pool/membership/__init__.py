"""How a folder becomes a head's or a worker's, and how workers join, stay and leave.

Of `pool` it imports only `folder`. It starts no daemon: the supervisor does that.
"""
