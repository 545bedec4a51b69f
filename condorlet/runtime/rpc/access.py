"""Who may make each call. A method that is not listed here cannot be served.

This is the first check. Where a call names a job or a node, its service also asks whose that is.
"""

from condorlet.runtime.rpc.callers import Level

ANYONE_KNOWN = ~Level(0)
"""Any level at all, which is also what gRPC's own health and reflection services need."""

_READER = Level.READ | Level.DAEMON
_NODE = Level.NODE | Level.DAEMON

_BY_SERVICE = {
    "Access": {
        "WhoAmI": ANYONE_KNOWN,
        "CreateToken": Level.ADMINISTRATOR,
        "ListTokens": Level.ADMINISTRATOR,
        "RevokeToken": Level.ADMINISTRATOR,
        "Enroll": Level.JOIN,
    },
    "Collector": {"Update": _NODE, "Find": _READER, "Changes": Level.DAEMON},
    "Daemon": {"Reconfig": Level.ADMINISTRATOR, "SetConditions": Level.DAEMON, "Settle": Level.DAEMON},
    "Files": dict.fromkeys(("FetchInput", "StoreOutput", "WriteStream", "Progress"), _NODE),
    "Knobs": {"Look": Level.ADMINISTRATOR},
    "Membership": {"CheckIn": Level.JOIN | Level.NODE, "Forget": Level.ADMINISTRATOR},
    "Metrics": {"Read": Level.READ},
    "Negotiator": {
        "Wake": _NODE,
        "Analyze": Level.READ,
        "Accounts": Level.READ,
        "EditAccount": Level.ADMINISTRATOR,
    },
    "Relay": {
        "Vacate": Level.ADMINISTRATOR,
        "Drain": Level.ADMINISTRATOR,
        "CancelDrain": Level.ADMINISTRATOR,
        "Reconfig": Level.ADMINISTRATOR,
        "Knobs": Level.ADMINISTRATOR,
        "Tail": Level.WRITE | Level.ADMINISTRATOR,
        "OpenSession": Level.WRITE,
        "WriteSession": Level.WRITE,
    },
    "NodeJobs": {"Follow": Level.DAEMON | Level.WRITE, "Report": Level.READ},
    "Schedd": {
        "NewCluster": Level.WRITE,
        "NewClusters": Level.WRITE,
        "SubmitEach": Level.WRITE,
        "Submit": Level.WRITE,
        "Queue": _READER,
        "History": Level.READ,
        "Story": _READER,
        "Act": Level.WRITE,
        "Edit": Level.WRITE,
        "Reschedule": Level.WRITE,
        "Demand": Level.DAEMON,
        "Match": Level.DAEMON,
        "Sync": _NODE,
        "NodesGone": Level.DAEMON,
        "Retire": Level.DAEMON,
    },
    "Sessions": dict.fromkeys(("Open", "Write"), Level.DAEMON),
    "Shadows": dict.fromkeys(
        ("Poll", "SubmitEvents", "ReadStream", "Sync", "Outboxes", "Discard"), Level.WRITE
    ),
    "Spool": dict.fromkeys(("Submit", "Fetch", "Fetched", "ReadLogs"), Level.WRITE),
    "Startd": {
        "Wake": Level.DAEMON,
        "Retire": Level.DAEMON,
        "Vacate": Level.ADMINISTRATOR,
        "Drain": Level.ADMINISTRATOR,
        "CancelDrain": Level.ADMINISTRATOR,
        "Tail": Level.ADMINISTRATOR,
    },
}

NEEDED = {
    f"/condorlet.v1.{service}/{method}": levels
    for service, methods in _BY_SERVICE.items()
    for method, levels in methods.items()
}
"""By a method's path: the levels of which a caller needs one."""
