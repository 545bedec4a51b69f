"""A shared pool's certificates and tokens. docs/security.md says what they protect.

Only `tokens` is light enough for every command to import.
"""
