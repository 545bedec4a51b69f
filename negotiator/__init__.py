"""The negotiator: decides which idle job gets which slot. docs/matchmaking.md gives the rules.

In each cycle `service` updates a `Snapshot` from the collector and the schedd, `matching` makes a plan from
it within the shares that `accounting` computes, and `service` sends the plan's matches to the schedd.
`analysis` explains an idle job from the same plan. Only `service` and `accounting.store` do I/O, and the
package imports no other daemon.

An *autocluster* is a set of idle jobs that match alike; a variable called `job` usually holds one. A *shape*
is the same thing for slots. A *slot family* is a static slot, or a partitionable slot with its dynamic slots.
A *free slot* is an idle static slot, or what is left of a partitionable one.
"""
