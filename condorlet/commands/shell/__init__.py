"""Tab completion, which reads the table of commands in main.py, and each command's flags."""
