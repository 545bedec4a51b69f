"""A node's slots: their sizes, settings, states and ads, their limits, and the machine policy.

It only decides: it does no I/O, and is handed the time. Of the startd it may import only `machine`.
"""
