"""HTCondor's configuration language, with its defaults and templates. See docs/configuration.md.

`reading` fills the macro table of one daemon's `scope`, and `config` reads typed `values` from it. `knobs`,
its two companions and `unsupported` say what we honour, and `problems` checks a config by them. `transforms`
and `edits` are the JOB_TRANSFORM language. Nothing here imports `lang.submit` or `lang.dag`.
"""

from condorlet.lang.config.config import Config, from_text, load

__all__ = ["Config", "from_text", "load"]
