"""What a daemon stands on: its clocks, its RPCs, who its callers are, and the loop that it works in.

It may import `classad`, `lang`, `proto` and `model`. It knows no daemon's business, and nothing of Ray.
"""
