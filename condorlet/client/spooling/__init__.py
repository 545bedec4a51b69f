"""A command's side of spooling. docs/files.md and docs/lab/results.md have the rules.

sending         a submit with its jobs' input
records         the shadow's own record of that submit
shadowed        what else a command does for the shadow
fetching        the jobs' output, fetched by hand to where the submit file says
signatures      how a command knows that those places are its user's, and not the head's invention
late_delivery   writing output that has waited, and never over a newer file
logs            the user logs of jobs that have no shadow, copied from the schedd to this machine

It calls the schedd only through a `Client`, and writes only to paths that the user has named.
"""
