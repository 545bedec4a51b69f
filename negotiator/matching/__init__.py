"""One negotiation cycle, with no I/O: which idle job gets which slot, and which job is preempted.

`planner` decides whose turn it is, and `placing` gives that submitter's jobs their slots. `search` finds free
slots in the `inventory`, and `victims` finds the claims that `preemption` allows to be displaced. `matcher`
evaluates Requirements and ranks once for each of the `shapes`. `reuse` picks the claims to retire.
It does not import `analysis`, `userprio` or `service`.
"""
