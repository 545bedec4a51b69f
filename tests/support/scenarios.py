"""Marks the acceptance scenarios."""


def scenario(config="", nodes=1):
    """The function gets a fresh pool of this kind, and returns what it saw there, as a dict."""

    def mark(function):
        function.pool = {"config": config, "nodes": nodes}
        return function

    return mark
