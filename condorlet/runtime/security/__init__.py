"""A shared pool's certificates and tokens. docs/lab/security.md says what they protect.

It builds on `rpc`. Only `addresses`, `tokens`, `token_files`, `login_socket` and `unix_accounts` load no
cryptography, as commands need.
"""
