"""All that touches Ray: its settings, its start on loopback, and the actors that host the daemons."""
