"""Users' files into data: the macro language, and the config, submit and DAG files that are written in it.

It reads the files and runs the `include` commands that a user names, and knows nothing of a pool. It may
import only `classad`, `errors` and `trees`.
"""
