"""How far the macro language goes before it refuses. All are well above real use."""

MAX_FILE_BYTES = 64 * 2**20
MAX_VALUE_LENGTH = 4 * 2**20
MAX_MACRO_DEPTH = 100
MAX_LOOKUPS = 100_000
"""The most look-ups in one expansion. Macros that double an empty value never reach the length limit."""
MAX_INCLUDE_DEPTH = 20
MAX_INCLUDES = 2_000
"""The most files, commands and templates that one reading may include."""
MAX_COMMAND_SECONDS = 60
