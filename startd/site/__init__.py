"""What a site has its nodes run: cron jobs, inventory scripts, and plug-ins that name their URLs.

They run with the startd's rights, and only on a real machine. None is trusted to end, or to make sense.
"""
