"""All that the schedd holds, in memory and in SQLite, and the one way to change it: `Journal.change`."""
