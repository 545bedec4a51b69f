"""One negotiation cycle, with no I/O: which idle job gets which slot, and which job is preempted."""
