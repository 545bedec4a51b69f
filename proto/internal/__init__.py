"""The RPCs that only condorlet's own daemons and commands call. They may change with any release."""
