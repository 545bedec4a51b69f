"""The commands about the commands themselves, which read their table in main.py."""
