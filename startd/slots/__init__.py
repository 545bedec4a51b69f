"""A node's slots, the claims on them, and the machine policy that acts on those."""
