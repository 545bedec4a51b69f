"""What every side must read alike: a job's terms and resources, its story, its files and its user log.

Daemons, commands and the kit all use it. It may import `classad`, `lang` and `proto`, and makes no RPC.
"""
