"""A shared pool's certificates and tokens. docs/security.md says what they protect.

It builds on `rpc`. Only `addresses`, `tokens` and `token_files` load no cryptography, as commands need.
"""
