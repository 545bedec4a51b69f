"""How a folder becomes a head's or a worker's, and how workers join, stay and leave."""
