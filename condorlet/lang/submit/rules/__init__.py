"""The rules that turn submit commands into a job's attributes, with a module for each subject.

`order` lists them. A rule works on an `AdBuilder`. It may read the job's files, and calls no pool.
"""
