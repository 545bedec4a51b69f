"""The commands. Each is a module with `main(argv) -> int`, listed in the table in main.py."""
