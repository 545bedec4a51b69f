"""Browsers that have signed in.

A browser sends its cookies to every port of a host, and so perhaps to another person's server there.
The cookie is therefore not the token, but a random key that opens nothing except the page.
"""

import secrets
from collections import defaultdict, deque

_MOST_FOR_ONE_TOKEN = 16


class Sessions:
    """Browsers' sessions, which last until the head restarts. The token is checked anew on each request."""

    def __init__(self) -> None:
        self._tokens: dict[str, str] = {}
        self._keys: defaultdict[str, deque[str]] = defaultdict(deque)

    def open(self, token: str) -> str:
        keys = self._keys[token]
        keys.append(key := secrets.token_urlsafe(32))
        self._tokens[key] = token
        if len(keys) > _MOST_FOR_ONE_TOKEN:
            self.close(keys.popleft())
        return key

    def token(self, key: str) -> str:
        """A session's token; empty if there is no such session."""
        return self._tokens.get(key, "")

    def close(self, key: str) -> None:
        self._tokens.pop(key, None)
