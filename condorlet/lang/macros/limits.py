"""How far the macro language goes before it refuses. All are well above real use."""

MAX_FILE_BYTES = 64 * 2**20
MAX_VALUE_LENGTH = 4 * 2**20
MAX_MACRO_DEPTH = 100
MAX_LOOKUPS = 100_000
"""Per expansion. Macros that double an empty value take for ever without growing."""
MAX_INCLUDE_DEPTH = 20
MAX_INCLUDES = 2_000
"""Files, commands and templates per reading, for the same reason."""
MAX_COMMAND_SECONDS = 60
