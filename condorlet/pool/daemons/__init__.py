"""Puts a daemon together (`assembly`), and gives a real one its server, port and log (`serving`).

It imports the daemons' services, but only once they are needed, and knows nothing of Ray.
"""
