"""A command's side of spooling. docs/files.md has the rules.

sending      a submit with its jobs' input
fetching     the jobs' output, back to where the submit file says
signatures   how a command knows that those places are its user's, and not the head's invention
logs         the jobs' user logs, copied from the schedd to this machine

It calls the schedd only through a `Client`, and writes only to paths that the user has named.
"""
