"""Calls between daemons, and from commands to daemons.

A service is a plain object with the methods of its interface in `condorlet.proto.services`. So is a
proxy for one. Only `server`, `peers`, `blocking` and `wire` import the gRPC that lies between them.
`control_channel` and `control_server` are apart from all that: they carry commands' calls to a supervisor.
The package knows the RPCs in `proto`, and no daemon's business.
"""
