"""A node's slots: their sizes, settings, states and ads, their limits, and the machine policy.

`layout` divides the node, and `settings` reads each slot's other knobs. `slot` carves dynamic slots, at the
size that `condorlet.model.resources` works out. `policy` and `limits` decide what happens to a slot's job,
and `states` has the moves that a slot can make.

It only decides: it does no I/O, and is handed the time. Of the startd it may import only `machine`.
"""
