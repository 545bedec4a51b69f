"""What a site's config adds to the submit language."""

import re

from condorlet.lang.config import Config


def submit_attrs(config: Config) -> list[str]:
    """The knobs that condor_submit copies into every job, as attributes of the same name."""
    return [
        re.sub(r"(?i)^(\+|my\.)", "", word)
        for listing in ("SUBMIT_ATTRS", "SUBMIT_EXPRS", "SYSTEM_SUBMIT_ATTRS")
        for word in config.words(listing)
    ]
