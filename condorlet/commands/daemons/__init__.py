"""The commands that ask or tell a running pool's daemons about slots, priorities and knobs."""
