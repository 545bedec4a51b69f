"""The negotiator: decides which idle job gets which slot. docs/matchmaking.md gives the rules.

A *class* is a set of idle jobs that match alike, and a *shape* a set of slots that do. An *offer* is room
for a job: an idle static slot, or what is left of a partitionable one. A *holding* is a claimed slot.
`planner.Planner` takes a snapshot of these and gives a plan; only `service` and `books` do I/O.
"""
