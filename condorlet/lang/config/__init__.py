"""HTCondor's configuration language, with its defaults and templates. See docs/configuration.md."""

from condorlet.lang.config.config import Config, from_text, load

__all__ = ["Config", "from_text", "load"]
