"""Assembles a daemon from its service, its server and its log, for whichever process hosts it."""
