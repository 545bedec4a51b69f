"""A command's side of spooling. docs/files.md has the rules.

sending     a submit with its jobs' input
fetching    their output, back to where the submit file says
seals       how a command knows that those places are its user's, and not the head's invention
logs        their user logs, copied from the schedd to this machine
"""
