"""Scripted outcomes: a launcher and a runtime that stand in for a job's process and files, on pool time.

Only whoever assembles a startd imports it. It may import `launch` and the packages below that.
"""
