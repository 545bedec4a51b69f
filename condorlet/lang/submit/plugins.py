"""The syntax of transfer_plugins."""

import re


def job_plugins(text: str) -> dict[str, str]:
    """The path for each lower-case method in `method, method = path; ...`. A malformed entry is left out."""
    entries = (entry.partition("=") for entry in text.split(";") if text)
    return {
        method: path.strip()
        for methods, _, path in entries
        for method in re.findall(r"[^\s,]+", methods.lower())
        if path.strip()
    }
